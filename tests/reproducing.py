"""Prints a project's `reproduce` scripts, and runs them from another folder."""

import os
import shlex
import subprocess

from kernelsweep.cli.reproduce import run_reproduce
from kernelsweep.model.axis_values import as_text
from projects import KERNELSWEEP


def script_of(project, selection, stage=None):
    """The script, made in this process, and so with its GPUs and tools."""
    pairs = (word.split("=", 1) for word in shlex.split(selection))
    return run_reproduce(project.root, [], {name: [value] for name, value in pairs}, stage)


def printed_script(project, *arguments):
    assert project.call([*KERNELSWEEP, "reproduce", *arguments]) == 0, project.output
    return project.output


def stored_scripts(project, *axes):
    """The summary's scripts, by the selection of their cells."""

    def selection(row):
        return shlex.join(f"{name}={as_text(row[name])}" for name in axes if row[name] is not None)

    return {selection(row): row["reproduce"] for row in project.table() if row["reproduce"]}


def execute(project, script, shell="sh", **env):
    """Pipes the script to a shell in an empty folder, which it must leave empty."""
    (elsewhere := project.root.parent / "elsewhere").mkdir(exist_ok=True)
    settings = {"cwd": elsewhere, "env": {**project.env, "TMPDIR": str(project.root.parent), **env}, "timeout": 300}
    ran = subprocess.run([shell], input=script, capture_output=True, encoding="utf-8", check=False, **settings)
    assert os.listdir(elsewhere) == []
    return ran


def kept_folder(ran):
    return ran.stderr.rpartition("The files are in ")[2].strip()


def tree_of(folder):
    """When each file in the folder was last written."""
    files = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {path: os.stat(path).st_mtime_ns for path in files if "__pycache__" not in path and os.path.exists(path)}
