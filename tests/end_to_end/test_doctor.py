"""Each fault of a machine gets its remedy, and nothing passes that was not tried."""

import os
import re
import tomllib

import pytest

from kernelsweep.backends.nvidia import doctor
from kernelsweep.backends.nvidia.devices import Device, visible_devices
from kernelsweep.cli.doctor import packages
from kernelsweep.errors import CheckFailed
from projects import DATA, KERNELSWEEP, REPOSITORY
from replayed_gpus import READY, STAND_INS, replay_gpus

DEVICE = Device("GPU-0", "NVIDIA H100 80GB HBM3", "sm_90", "580")


def examine(project):
    """Each trial's outcome, and what was said of it."""
    assert project.call([*KERNELSWEEP, "doctor"]) == 1
    assert "Traceback" not in project.output
    assert list(project.root.iterdir()) == []
    lines = re.findall(r"^(ok|FAILED|not tried) +(\S+) +(.*(?:\n +remedy: .*)?)", project.output, re.MULTILINE)
    assert all("remedy:" in said for outcome, _, said in lines if outcome == "FAILED")
    return {name: outcome for outcome, name, _ in lines}, {name: said for _, name, said in lines}


def put_on_path(project, name, script):
    (folder := project.root.parent / "bin").mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    project.env["PATH"] = os.pathsep.join([str(folder), project.env["PATH"]])


def test_without_a_gpu_host_kernels_work_and_an_nvcc_that_cannot_compile_fails(project):
    put_on_path(project, "nvcc", "echo 'error: unsupported GNU version! gcc later than 15' >&2; exit 1")
    outcomes, said = examine(project)
    assert [outcomes[name] for name in ("packages", "c++", "driver", "nvcc")] == ["ok", "ok", "FAILED", "FAILED"]
    assert [outcomes[name] for name in ("launch", "counters", "trace")] == ["not tried"] * 3
    assert "-ccbin" in said["nvcc"]
    assert "Kernels with `device: cpu` work all the same" in project.output


def test_a_compiler_that_is_there_but_does_not_work(project):
    put_on_path(project, "c++", "echo 'cannot execute cc1plus' >&2; exit 1")
    outcomes, said = examine(project)
    assert (outcomes["c++"], outcomes["nvcc"], outcomes["CUPTI"]) == ("FAILED", "not tried", "not tried")
    assert re.search(r"cannot execute cc1plus.*\n.*Install g\+\+", said["c++"])
    assert "work all the same" not in project.output


@pytest.mark.nvcc
@pytest.mark.skipif(bool(visible_devices()), reason="needs a machine without a driver")
def test_a_gpu_that_is_listed_but_cannot_launch(project):
    replay_gpus(project, READY)
    outcomes, said = examine(project)
    assert [outcomes[name] for name in ("driver", "nvcc", "CUPTI", "ncu", "launch")] == ["ok"] * 4 + ["FAILED"]
    assert (outcomes["counters"], outcomes["trace"]) == ("not tried", "not tried")
    assert said["nvcc"].endswith("for sm_90")
    assert "driver" in said["launch"].partition("remedy:")[2]


@pytest.fixture
def replay(monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "find_ncu", lambda: str(STAND_INS / "ncu"))
    monkeypatch.setenv("STARTS", str(tmp_path / "starts.log"))
    return lambda recording: monkeypatch.setenv("NCU_REPLAY", recording)


def test_a_counter_is_read(replay, tmp_path):
    replay("ncu_roofline.csv")
    assert re.fullmatch(r"ncu read dram__bytes.sum = [1-9][\d,]+", doctor.counters(tmp_path, DEVICE))


def test_a_gpu_without_dram_counters_is_asked_for_another(replay, tmp_path):
    recording = (DATA / "ncu_roofline.csv").read_text().replace('"lts__t_sectors.sum"', '"other.sum"')
    (tmp_path / "jetson.csv").write_text(recording.replace('"dram__bytes.sum"', '"lts__t_sectors.sum"'))
    replay(os.path.relpath(tmp_path / "jetson.csv", DATA))
    assert doctor.counters(tmp_path, DEVICE).startswith("ncu read lts__t_sectors.sum = ")


@pytest.mark.parametrize(
    ("driver", "arch", "has_wheels"),
    [("580.65", "sm_75", True), ("575.57", "sm_90", False), ("580.65", "sm_70", False)],
)
def test_wheels_are_the_remedy_only_for_cuda_13(monkeypatch, tmp_path, driver, arch, has_wheels):
    monkeypatch.setattr(doctor, "visible_devices", lambda: [DEVICE._replace(driver=driver, arch=arch)])
    monkeypatch.setattr(doctor, "find_nvcc", lambda: None)
    with pytest.raises(CheckFailed) as failed:
        doctor.cuda_compiler(tmp_path)
    remedy = failed.value.remedy
    assert ("pip install" in remedy, "cuda-version=12.9 cuda-nvcc" in remedy) == (has_wheels, not has_wheels)


@pytest.mark.parametrize(
    ("recording", "remedy"),
    [("ncu_busy.log", "pause DCGM"), ("ncu_lock.log", "TMPDIR"), ("ncu_no_kernel.log", "driver's CUDA release")],
)
def test_a_counter_that_cannot_be_read(replay, tmp_path, recording, remedy):
    replay(recording)
    with pytest.raises(CheckFailed) as failed:
        doctor.counters(tmp_path, DEVICE)
    assert remedy in failed.value.remedy


def test_a_program_that_ends_well_but_leaves_no_trace(tmp_path):
    (tmp_path / "probe").symlink_to("/bin/true")
    with pytest.raises(CheckFailed, match="did not load the tracer"):
        doctor.trace(tmp_path, DEVICE)


def test_every_dependency_is_looked_for(monkeypatch):
    dependencies = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    monkeypatch.setattr("kernelsweep.cli.doctor.find_spec", lambda module: None)
    with pytest.raises(CheckFailed) as failed:
        packages()
    assert {*failed.value.remedy.split()[2:]} == {re.match(r"[\w-]+", each)[0] for each in dependencies}
