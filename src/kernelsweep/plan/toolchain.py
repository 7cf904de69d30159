"""The programs from outside the project that a build or run depends on."""

import os
from collections.abc import Mapping, Sequence

from kernelsweep.config import marks
from kernelsweep.plan.command_files import Mentions
from kernelsweep.store.work import Tool
from kernelsweep.tools.versions import CPU, is_compiler, is_python

Commands = Sequence[Sequence[str]]


def programs_of(commands: Commands, env: Mapping[str, str]) -> list[Tool]:
    """The first words that are looked up on PATH or are absolute. The others are the project's files."""
    programs = [command[0] for command in commands if command]
    outside = [name for name in programs if "\0" not in name and ("/" not in name or os.path.isabs(name))]
    return [Tool(name, env.get("PATH")) for name in outside if "\0" not in env.get("PATH", "")]


def package_tools(names: Sequence[str], commands: Commands, env: Mapping[str, str], root: str, cwd: str) -> list[Tool]:
    """As the interpreter that the commands name sees them, or else that of the program, such as torchrun."""
    if not names:
        return []

    def known(text: str | None) -> str | None:
        text = text and text.replace(marks.ROOT, root)
        return None if text is None or "\0" in text else text

    named = next((word for command in commands for word in command if is_python(word)), commands[-1][0])
    python = known(named) or "python3"
    python = os.path.join(known(cwd) or root, python) if "/" in python else python
    folders = [os.path.join(known(cwd) or root, f) for f in map(known, env.get("PYTHONPATH", "").split(":")) if f]
    return [Tool(name, known(env.get("PATH")), python, ":".join(folders) or None) for name in names]


def run_tools(commands: Commands, env: Mapping[str, str], mentions: Mentions, on_host: bool) -> tuple[Tool, ...]:
    return (*programs_of(commands, env), *map(Tool, sorted(mentions.outside)), *([CPU] if on_host else []))


def build_tools(commands: Commands, env: Mapping[str, str], mentions: Mentions, on_host: bool) -> tuple[Tool, ...]:
    words = [word for command in commands for word in command] + list(env.values())
    compilers = [name for word in words if is_compiler(name := word.rpartition("=")[2])]
    if mentions.search.has_hidden_paths:
        compilers += ["cc", "c++"] if on_host else ["cc", "c++", "nvcc"]
    elif any(name.endswith("nvcc") for name in compilers) and "-ccbin" not in words:
        compilers.append("g++")
    for_this_cpu = any("-march=native" in word or "-mcpu=native" in word for word in words)
    tools = run_tools([*commands, *([name] for name in compilers)], env, mentions, on_host=for_this_cpu)
    return tuple(dict.fromkeys(tools))
