"""Ctrl-C ends a command with one line, at whatever point it comes."""

import os
import sys

import pytest

# Each new interpreter loads this, and interrupts itself as it opens a file or imports a module of the given name.
SITE = """
    import os, signal, sys

    def interrupt(event, arguments):
        if event in ("open", "import") and str(arguments[0]).endswith(os.environ.get("INTERRUPT_AT", "\\0")):
            del os.environ["INTERRUPT_AT"]
            signal.raise_signal(signal.SIGINT)

    sys.addaudithook(interrupt)
"""


@pytest.mark.parametrize(
    ("command", "moment"),
    [
        ("run", "kernelsweep.cli.interrupts"),
        ("run", "argparse"),
        ("rerun", "snakemake.cli"),
        ("run", "sweep.smk"),
        ("status", "pydantic"),
        ("read config/config.yaml", "config.yaml"),
    ],
)
def test_one_line_and_no_traceback(project, command, moment):
    project.configure("kernels: {k: {device: cpu, run: echo}}\nexperiments: {e: {matrix: {kernel: k}}}")
    path = [str(project.write("site/sitecustomize.py", SITE).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    project.env |= {"PYTHONPATH": os.pathsep.join(path), "INTERRUPT_AT": moment}
    code = project.call([sys.executable, "-m", "kernelsweep", *command.split()])
    assert (code, project.output) == (130, "kernelsweep: interrupted.\n")
