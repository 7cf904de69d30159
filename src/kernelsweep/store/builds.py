"""The folders that hold built programs and generated datasets. They are a cache: raw results outlive them."""

import json
import shutil
from pathlib import Path

from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically


class BuildFolder:
    def __init__(self, root: Path, key: str) -> None:
        self.path = root / layout.BUILDS / key
        self.out = self.path / "out"
        self._stamp = self.path / "built.json"

    def copy_of(self, original: Path | str) -> Path:
        """A path's place in the private copy. Whole paths are mirrored, so `../` keeps its meaning."""
        return self.path / "copy" / Path(original).relative_to("/")

    def clear(self) -> None:
        # The stamp goes first, so that a kill cannot leave half a build that counts as whole.
        self._stamp.unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)
        self.path.mkdir(parents=True, exist_ok=True)

    def mark_built(self, tools: dict[str, str], makes_out: bool) -> None:
        stamp = {"path": str(self.path), "tools": tools, "makes_out": makes_out}
        write_atomically(self._stamp, json.dumps(stamp).encode())

    def built_with(self) -> dict[str, str] | None:
        """The versions of the tools that made a finished build, or None where there is none to use."""
        try:
            stamp = json.loads(self._stamp.read_bytes())
        except (OSError, ValueError):
            return None
        # A program that was built elsewhere may still load its libraries from there.
        if stamp["path"] != str(self.path) or (stamp["makes_out"] and not self.out.exists()):
            return None
        tools: dict[str, str] = stamp["tools"]
        return tools
