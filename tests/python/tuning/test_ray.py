"""Tuning on a real Ray cluster, which on_a_cluster.py starts on the loopback interface."""

import os
import subprocess
import sys
from pathlib import Path


def test_searches_on_a_cluster(tmp_path):
    # Even with its statistics off, Ray asks a cloud's metadata service where it runs, unless this says.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("RAY_")},
        "HOME": str(tmp_path),
        "PYTHONPATH": os.pathsep.join(sys.path),
        "TILELANG_CACHE_DIR": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system, this makes Ray use the loopback address, and not look for a route to the internet.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    command = [sys.executable, Path(__file__).with_name("on_a_cluster.py"), tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
