"""The folder of results, from which a later call goes on."""

import json
from pathlib import Path
from typing import Any

FORMAT = "tilewright-gpu-results 1"


class Results:
    """Each item's latest result. It has `problems`, which are none if it passed."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.log, self.report, self._path = (
            folder / name for name in ("log.txt", "report.md", "results.json")
        )
        saved = json.loads(self._path.read_text()) if self._path.exists() else {"format": FORMAT, "items": {}}
        if not isinstance(saved, dict) or saved.get("format") != FORMAT:
            raise ValueError(f"{self._path} is not in the format `{FORMAT}`")
        self.items: dict[str, dict[str, Any]] = saved["items"]

    def save(self, name: str, result: dict[str, Any]) -> None:
        self.items[name] = result
        draft = self._path.with_suffix(".new")
        draft.write_text(json.dumps({"format": FORMAT, "items": self.items}, indent=1))
        draft.replace(self._path)
