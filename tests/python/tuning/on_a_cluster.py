"""Run by test_ray.py, in a process whose environment keeps Ray on this machine."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
import ray
from misbehaving import CRASH, HANG, killed_once, search, statuses
from ray.cluster_utils import Cluster

from tilelang.autotuner import Ray

folder = Path(sys.argv[1])
assert (Path.home() / "ray_bootstrap_config.yaml").exists(), "run this through test_ray.py"

# A compiler that notes its node, and a kernel that notes its own and fails if it has company there.
(compiler := folder / "c++").write_text(f'#!/bin/sh\necho $NODE >> "{folder}/builds"\nexec c++ "$@"\n')
compiler.chmod(0o755)
os.environ["CXX"] = str(compiler)
ALONE = f"""
char lock[4096]; snprintf(lock, sizeof lock, "{folder}/%s.busy", getenv("NODE"));
int held = open(lock, O_CREAT | O_EXCL, 0600); if (held < 0) return 1;
FILE* log = fopen("{folder}/runs", "a"); fprintf(log, "%s\\n", getenv("NODE")); fclose(log);
usleep(100000); close(held); unlink(lock);
"""


def nodes_in(name):
    nodes = set((folder / name).read_text().split())
    (folder / name).unlink()
    return nodes - {"driver"}


def add_node(cluster, name, **options):
    os.environ["NODE"] = name
    node = cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", resources={name: 1}, **options)
    os.environ["NODE"] = "driver"
    return node


def check(cluster, second):
    executor = Ray(cluster.address)
    configs = [{"does": ALONE + ";" * n} for n in range(12)]
    assert statuses(search(configs, executor=executor)) == ["ok"] * len(configs)
    assert nodes_in("builds") == nodes_in("runs") == {"first", "second"}

    records = []
    assert statuses(
        search([{"does": ALONE, "amount": 2}], ref_prog=lambda x: x + 2, executor=Ray(resource="second"))
    ) == ["ok"]
    assert nodes_in("runs") == {"second"}
    with pytest.raises(RuntimeError, match="no node with a CPU and the resource 'third'"):
        search(configs, executor=Ray(resource="third"))

    def lose_a_node(record):
        records.append(record["index"])
        if len(records) == 1:
            cluster.remove_node(second, allow_graceful=False)

    doings = [";", ";;", CRASH, HANG, killed_once(folder / "marker"), ";;;"]
    result = search(
        [*configs[:2], *({"does": does} for does in doings)],
        executor=executor,
        timeout=10,
        on_trial=lose_a_node,
    )
    assert statuses(result) == ["ok", "ok", "ok", "ok", "crashed", "timeout", "ok", "ok"], (
        result.trials.table()
    )
    assert sorted(records) == [2, 3, 4, 5, 6, 7], "the first two were stored"


with tempfile.TemporaryDirectory(prefix="ray") as sockets:  # Their paths must be short.
    os.environ["RAY_TMPDIR"] = sockets
    cluster = Cluster()
    try:
        add_node(cluster, "first", include_dashboard=False, no_monitor=True)
        check(cluster, add_node(cluster, "second"))
    finally:
        ray.shutdown()
        cluster.shutdown()
