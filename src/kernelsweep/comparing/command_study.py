"""Makes the study for arms that are shell commands."""

import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kernelsweep.comparing.arms import Kind, arm_names
from kernelsweep.comparing.options import Options
from kernelsweep.comparing.study import STATE_VARIABLE, Settings, Study, literal, state_digest
from kernelsweep.config.placeholder_syntax import fill_command, names_in
from kernelsweep.config.shell_scripts import Origin, UnsafeShellValue
from kernelsweep.errors import KernelsweepError

_ONLY_FOR_FUNCTIONS = ("inputs", "init", "reference", "mutates", "backward", "rtol", "atol", "python", "preload")
# After a dollar sign, the braces are the shell's.
_BRACED_NAME = re.compile(r"(?<!\$)\{(\w+)\}")
_VARIABLE = re.compile(r"\$\{?#?([A-Za-z_]\w*)")
_BEFORE_AN_OUTPUT = r">\|?\s*|(?<!\S)(?:-o\s+|--?out(?:put)?(?:=|\s+)|of=|tee\s+(?:-a\s+)?)"
_WORD = re.compile(rf"""({_BEFORE_AN_OUTPUT})?(?:"([^"]*)"|'([^']*)'|([^\s"'=;,()<>|&]+))""")
_COMMAND_VARIABLE = "KERNELSWEEP_COMMAND"


def command_study(commands: Sequence[str], options: Options) -> Study:
    """The study, in one of two forms.

    A file that a command names is part of its key, and so must not change during the sweep. Where a command writes
    such a file, the commands go into the environment, in which the planner does not look for files.
    """
    for name in _ONLY_FOR_FUNCTIONS:
        if (value := getattr(options, name)) or type(value) in (int, float):
            raise KernelsweepError(f"{options.spelled(name)} is for functions, and these arms are commands. Remove it.")
    if options.timer == "latency":
        raise KernelsweepError(f"{options.spelled('timer', 'latency')} is for functions. Commands take wall or cupti.")
    templates = [_template(command, options.axes) for command in commands]
    for axis in options.axes:
        if not any(axis in names_in(template) for template in templates):
            raise KernelsweepError(f"No command uses the axis '{axis}'. Write {{{axis}}} where its value belongs.")
    scripts = [[*_scripts(template, options.axes)] for template in templates]
    outputs = {path for script in itertools.chain(*scripts) for path, is_output in _paths_in(script) if is_output}
    device, timer = options.device or "cpu", options.timer or "wall"
    defaults: Settings = {"timing": {"timer": None if (device, timer) == ("cpu", "wall") else timer}}

    # All arms have one form, since the shell's own time differs between the two.
    def study(in_environment: bool) -> Study:
        kernels = {
            name: _settings(template, _state_of(own, outputs, in_environment), in_environment)
            for name, template, own in zip(arm_names(commands, Kind.COMMAND), templates, scripts, strict=True)
        }
        return Study(kernels, defaults, device, options, ["Commands are only timed: their output is not checked."])

    if any(map(_is_here, outputs)):
        return study(in_environment=True)
    (plain := study(in_environment=False)).if_it_writes_a_named_file = lambda: study(in_environment=True)
    return plain


def _settings(template: str, state: str | None, in_environment: bool) -> Settings:
    if not in_environment:
        return {"run": f"sh -c {_quoted(template)}", "env": {STATE_VARIABLE: state}}
    # The planner does look into a value that ends like a source file's name.
    env = {_COMMAND_VARIABLE: f"{template} ", STATE_VARIABLE: state}
    return {"run": f"""sh -c 'eval "${_COMMAND_VARIABLE}"'""", "env": env}


def _template(command: str, axes: Mapping[str, Sequence[str]]) -> str:
    """The command as a template whose only placeholders are the axes."""
    parts = _BRACED_NAME.split(command)
    parts[1::2] = [f"{{{name}}}" if name in axes else literal(f"{{{name}}}") for name in parts[1::2]]
    parts[::2] = map(literal, parts[::2])
    return "".join(parts)


def _quoted(script: str) -> str:
    """The script as one word, in the quotes that are easier to read in a saved config."""
    return f'"{script}"' if "'" in script and not re.search(r'["\\]', script) else shlex.quote(script)


def _scripts(template: str, axes: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """The scripts that the shell gets, one for each combination of axis values."""
    used, command = sorted({*names_in(template)}), f"sh -c {_quoted(template)}"
    for values in itertools.product(*(axes[name] for name in used)):
        try:
            yield fill_command(command, dict(zip(used, values, strict=True)), lambda _: Origin.LABEL)[-1]
        except UnsafeShellValue:
            given = ", ".join(f"{name}={value}" for name, value in zip(used, values, strict=True))
            raise KernelsweepError(
                f"With {given}, the shell would take an axis value for code. "
                "If it is meant as code, write a command for each value instead."
            ) from None


def _paths_in(script: str) -> Iterator[tuple[str, bool]]:
    """Each word of a script as an absolute path, with whether it looks like an output."""
    for before, *spellings in _WORD.findall(script):
        word = os.path.expanduser(os.path.expandvars("".join(spellings)))
        for path in (word, *(glob.glob(word) if spellings[-1] and not before else ())):
            yield os.path.abspath(path), bool(before)


def _state_of(scripts: Iterable[str], outputs: set[str], with_files_here: bool) -> str | None:
    """A digest of the variables and input files that the scripts name, but that their keys would not cover."""
    state: dict[str, object] = {}
    for script in scripts:
        state |= {name: os.environ[name] for name in _VARIABLE.findall(script) if name in os.environ}
        for path in {path for path, _ in _paths_in(script)} - outputs:
            is_uncovered = with_files_here if _is_here(path) else not path.startswith(("/proc/", "/sys/", "/dev/std"))
            if is_uncovered and os.path.isfile(path):
                status = os.stat(path)
                state[path] = status.st_size, status.st_mtime_ns
    return state_digest(state)


def _is_here(path: str) -> bool:
    return path.startswith(os.path.join(os.getcwd(), ""))
