"""What differs between releases of ncu: config files, which came in 2023.1, and the name of the lock file."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from kernelsweep.backends.nvidia.ncu import command as ncu
from kernelsweep.model.builds_and_runs import Region, Window


@pytest.mark.parametrize(("version", "has_config_files"), [("2022.4.1.0", False), ("2023.1.1.0", True)])
def test_config_files_are_turned_off_only_where_they_exist(project, tmp_path, version, has_config_files):
    script = f"""
        #!/bin/sh
        [ "$1" = --version ] && exec echo "Version {version} (build 32678585) (public-release)"
        echo "$*" >> {tmp_path}/calls
    """
    program = str(project.write("ncu", script, executable=True))
    ncu.import_report(program, Path("report"), "raw")
    for view in ("sass", "cuda,sass"):
        ncu.source_page(program, Path("report"), view, Window(0, 1))
    ncu.listed_names(program, "--list-sets")
    profile = ncu.command_line(program, Path("log"), None, {"metrics": [], "cache_control": "all"}, Region())
    calls = [*(tmp_path / "calls").read_text().splitlines(), " ".join(profile)]
    assert ["--config-file off" in call for call in calls] == [has_config_files] * 5


@pytest.mark.parametrize(
    ("variable", "name"), [("TMPDIR", "nsight-compute-lock"), ("TMP", "nvidia/nsight_compute/lock.1234")]
)
def test_the_holder_of_each_releases_lock_is_found(tmp_path, variable, name):
    (lock := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    hold = "import fcntl, sys; fcntl.lockf(file := open(sys.argv[1], 'w'), fcntl.LOCK_EX); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-Su", "-c", hold, lock], **pipes) as holder:
        holder.stdout.readline()
        assert ncu.lock_holder({variable: str(tmp_path)}, ["MIG-1234"], time.time() + 5) == holder.pid
        holder.communicate(b"\n")
