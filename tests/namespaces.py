"""Runs a project's commands in namespaces of their own: beside a real Slurm, or on a small disk."""

import os
import subprocess
from contextlib import contextmanager

import psutil
import pytest

_HOLD = ["sh", "-c", "echo ready; exec cat"]


def unavailable(reason):
    (pytest.fail if os.environ.get("KERNELSWEEP_NEEDS_NAMESPACES") else pytest.skip)(reason)


@contextmanager
def entered(project, maker, *kinds):
    """`maker` sets the namespaces up and runs the words after it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with psutil.Popen([*maker, *_HOLD], text=True, **pipes) as holder:
        said = ""
        while (line := holder.stdout.readline()) != "ready\n":
            said += line or unavailable(f"needs root and namespaces: {said}")
        inside = [holder, *holder.children()][-1].pid
        project.prefix = ["nsenter", f"--target={inside}", *kinds, "env", f"--chdir={project.root}"]
        yield
