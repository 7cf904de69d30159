"""The study that a comparison's arguments stand for, and the text of its config."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelsweep.comparing.options import Options, Unquoted
from kernelsweep.config.result_columns import own_column
from kernelsweep.model.stage_registry import RUN_STAGES

Settings = dict[str, object]

_NEEDS_NO_QUOTES = re.compile(r"(?!(?:[Tt]rue|[Ff]alse|null)$)(?:[A-Za-z_/]|\.\.?/|\.\.$)(?:[\w./-]|:\w)*", re.ASCII)
STATE_VARIABLE = "KERNELSWEEP_STATE"


@dataclass
class Study:
    """A comparison in the terms of a config."""

    # Each arm's settings by its name, with the baseline first.
    kernels: dict[str, Settings]
    defaults: Settings
    device: str
    options: Options
    # What was chosen on the user's behalf.
    notes: list[str] = field(default_factory=list)
    # Makes the study to run instead, if the sweep finds that a file in a key changes under it.
    if_it_writes_a_named_file: Callable[[], "Study"] | None = None

    @property
    def baseline(self) -> str:
        return next(iter(self.kernels))

    def column(self, name: str) -> str:
        """The summary's name for one of kernelsweep's own columns, which gives way to an axis."""
        return own_column(name, self.options.axes)

    def config_text(self, project: Path) -> str:
        """The config for a project in that folder. The arms still run in the current one."""
        options, cwd = self.options, way_back_from(project)
        defaults = {"cwd": None if cwd == "." else literal(cwd), "device": self.device, **self.defaults}
        experiment = {
            "matrix": {"kernel": [*self.kernels], **options.axes},
            "stages": [stage for stage in RUN_STAGES if stage in ("check", "timing", *options.stages)],
            "compare": {"baseline": {"kernel": self.baseline}, "margin": options.margin},
        }
        sections = {
            "defaults": defaults | {"timeout": options.timeout},
            "kernels": self.kernels,
            "experiments": {"compare": experiment},
        }
        return "\n".join("".join(_lines({name: section}, "")) for name, section in sections.items())


def way_back_from(project: Path) -> str:
    """The current folder's path, as seen from a project folder."""
    return os.path.relpath(Path.cwd(), project.resolve())


def state_digest(state: Mapping[str, object]) -> str | None:
    """The value of STATE_VARIABLE, which measures an arm again when the state changes. The state may be secret."""
    return hashlib.sha256(ascii(sorted(state.items())).encode()).hexdigest()[:12] if state else None


def literal(text: str) -> str:
    """The text as a template that has no placeholder."""
    return text.replace("{", "{{").replace("}", "}}")


def _lines(mapping: Mapping[str, object], indent: str) -> Iterator[str]:
    """A mapping as YAML, without the entries that are None or empty. PyYAML would respell numbers such as 1.10."""
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            if inner := [*_lines(value, f"{indent}  ")]:
                yield from (f"{indent}{_value(key)}:\n", *inner)
        elif value is not None:
            yield f"{indent}{_value(key)}: {_value(value)}\n"


def _value(value: object) -> str:
    if isinstance(value, str):
        if isinstance(value, Unquoted) or _NEEDS_NO_QUOTES.fullmatch(value):
            return value
        if value.isprintable() and ('"' in value or "\\" in value):
            return "'" + value.replace("'", "''") + "'"
        return json.dumps(value, ensure_ascii=not value.isprintable()).replace("\x7f", "\\x7f")
    return f"[{', '.join(map(_value, value))}]" if isinstance(value, Sequence) else json.dumps(value)
