"""Which GPUs are found and chosen on machines that are unlike one healthy GPU. NVML is replayed."""

import runpy
import subprocess
import sys
import uuid
from types import SimpleNamespace

import pytest

from kernelsweep.backends.nvidia import devices, doctor, nvml
from kernelsweep.backends.nvidia.devices import devices_for, selection_of, visible_devices, why_no_device
from kernelsweep.backends.nvidia.gpu_locks import reserve
from kernelsweep.backends.nvidia.gpu_state_and_throttling import read_state
from kernelsweep.errors import CheckFailed
from kernelsweep.host.failure_reasons import MachineFault
from kernelsweep.model.builds_and_runs import GpuModel
from kernelsweep.runner.program_environment import environment
from replayed_gpus import COOLING, IDLE, NEIGHBOUR, READY, STAND_INS, UNREADABLE, write_replay

# A GPU's lock is shared by the whole machine, so these tests stay in one worker.
pytestmark = pytest.mark.xdist_group("devices")
UUIDS = [f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, str(number))}" for number in range(3)]
H100 = GpuModel("h100", "H100", "sm_90")
NO_PERMISSION, NO_LIBRARY, NO_FUNCTION, LOST, MISMATCH = 4, 12, 13, 15, 18
HOT = (COOLING[0], COOLING[0])
INSTANCES = [
    {"uuid": "MIG-aa", "name": "NVIDIA H100 80GB HBM3 MIG 1g.10gb", "id": 7, "processes": 1},
    None,
    {"uuid": "MIG-bb", "name": "NVIDIA H100 80GB HBM3 MIG 1g.10gb", "id": 9, "processes": 0},
    {"uuid": "MIG-cc", "name": "NVIDIA H100 80GB HBM3 MIG 3g.40gb", "id": 2, "processes": 0},
]
# CUDA's driver API, on a machine where it takes the second GPU to be the fastest.
LIBCUDA = """
#include <string.h>
#include <stdlib.h>
int cuInit(unsigned flags) { return strcmp(getenv("CUDA_VISIBLE_DEVICES"), "0") ? 100 : 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int index) { *device = index; return 0; }
int cuDeviceGetUuid(char* uuid, int device) { memcpy(uuid, "%s", 16); return 0; }
"""


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def forget():
        for cached in (nvml.inventory, visible_devices, devices_for, devices._selected_by):
            cached.cache_clear()

    def replay(*stretches, visible=None, uuids=UUIDS, **labels):
        write_replay(tmp_path / "replay.json", uuids[: len(stretches)], stretches, **labels)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        forget()
        return [device.uuid for device in visible_devices()]

    monkeypatch.setenv("NVML_REPLAY", str(tmp_path / "replay.json"))
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    monkeypatch.setitem(sys.modules, "pynvml", SimpleNamespace(**runpy.run_path(str(STAND_INS / "pynvml.py"))))
    yield replay
    forget()


def plan_of(project, **kernel):
    config = {"gpus": {"h100": {"arch": "sm_90"}}, "kernels": {"k": {"run": "true", "timing": {"timer": "wall"}}}}
    config["kernels"]["k"] |= kernel
    return project.plan(config | {"experiments": {"e": {"matrix": {"kernel": "k"}, "stages": "timing"}}})[0]


@pytest.mark.parametrize("visible", [None, "0,1,2", ",".join(UUIDS)])
def test_a_lost_gpu_hides_no_other(machine, visible):
    assert machine(READY, READY, READY, lost={1: LOST}, visible=visible) == [UUIDS[0], UUIDS[2]]
    with pytest.raises(CheckFailed, match="GPU 1 does not answer: GPU is lost"):
        doctor.unusable_gpus()


def test_a_gpu_that_the_scheduler_withholds_is_not_counted(machine):
    assert machine(READY, READY, lost={0: NO_PERMISSION}, visible="0") == [UUIDS[1]]
    assert not devices.device_problems()


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        ({"errors": {"nvmlInit": MISMATCH}}, "Restart the machine"),
        ({"errors": {"nvmlDeviceGetCudaComputeCapability": NO_FUNCTION}}, "Update the driver"),
        ({"lost": {0: LOST}}, "reset the GPU"),
        ({"instances": {0: [None]}}, "turn MIG off"),
    ],
)
def test_a_cell_is_told_why_no_gpu_works(machine, project, labels, reason):
    assert machine(READY, **labels) == []
    assert reason in why_no_device().remedy
    assert reason in plan_of(project).unavailable["timing"]


def test_a_machine_without_a_driver_has_no_fault(machine, project):
    machine(READY, errors={"nvmlInit": NO_LIBRARY})
    assert plan_of(project).unavailable["timing"] == "this machine has no NVIDIA GPU"


def test_a_library_that_lacks_a_function_costs_only_that_reading(machine):
    machine(NEIGHBOUR, errors={"nvmlDeviceGetComputeRunningProcesses": NO_FUNCTION})
    del sys.modules["pynvml"].nvmlDeviceGetPowerUsage
    state = read_state(visible_devices()[0])
    assert (state.processes, state.power_w, state.memory_clock_mhz) == (1, None, 2619)


@pytest.mark.parametrize(
    ("visible", "found"),
    [
        (None, ["MIG-aa", "MIG-bb", "MIG-cc"]),
        ("MIG-cc", ["MIG-cc"]),
        (f"MIG-{UUIDS[0]}/9/0", ["MIG-bb"]),
        ("0", ["MIG-aa"]),
    ],
)
def test_mig_instances_are_gpus(machine, visible, found):
    assert machine(READY, instances={0: INSTANCES}, visible=visible) == found


def test_mig_instances_never_mix_with_other_sizes_or_whole_gpus(machine, project):
    machine(READY, instances={0: INSTANCES})
    assert [device.uuid for device in devices_for(H100)] == ["MIG-aa", "MIG-bb"]
    with reserve(devices_for(H100), 1) as (device,):
        assert (device.uuid, device.arch, read_state(device).sm_clock_mhz) == ("MIG-bb", "sm_90", 1980)
    assert "only MIG instances" in plan_of(project, gpu_count=2).unavailable["timing"]
    machine(READY, READY, instances={0: INSTANCES})
    assert [device.uuid for device in devices_for(H100)] == [UUIDS[1]]


def test_a_jetson_is_selected_by_its_index(machine):
    bare = UUIDS[0].removeprefix("GPU-")
    for visible in (None, "0", UUIDS[0]):
        assert machine(UNREADABLE, uuids=[bare], name="Orin (nvgpu)", visible=visible) == [bare]
    assert selection_of([bare]) == "0"


def test_indices_of_unlike_gpus_are_in_cudas_order(machine, monkeypatch, tmp_path):
    source = LIBCUDA % "".join(f"\\{byte:03o}" for byte in uuid.UUID(UUIDS[1][4:]).bytes)
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], input=source.encode(), check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert machine(READY, READY, visible="0") == [UUIDS[0]]
    assert machine(READY, READY, names={0: "Tesla T4"}, visible="0") == [UUIDS[1]]
    assert machine(READY, READY, names={0: "Tesla T4"}, visible="5") == []
    assert "PCI_BUS_ID" in why_no_device().remedy
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert machine(READY, READY, names={0: "Tesla T4"}, visible="0") == [UUIDS[0]]


def test_a_selection_in_env_is_never_overwritten_silently(machine, project):
    machine(READY, READY, visible="1")
    plan = plan_of(project, env={"CUDA_VISIBLE_DEVICES": "1"})
    assert not plan.unavailable
    assert environment(None, plan.runs["timing"], {}, {}, UUIDS[1:2])["CUDA_VISIBLE_DEVICES"] == UUIDS[1]
    machine(READY, READY)
    assert "CUDA_VISIBLE_DEVICES=1 kernelsweep run" in project.plan()[0].unavailable["timing"]
    # On a cluster, only the job sees the GPUs.
    with pytest.raises(MachineFault, match="`env` has CUDA_VISIBLE_DEVICES='1'"):
        environment(None, plan.runs["timing"], {}, {}, UUIDS[:1])


@pytest.mark.parametrize(
    ("stretches", "max_temperature", "chosen"),
    [((HOT, IDLE), 55, 1), ((HOT, IDLE), 40, 1), ((HOT, IDLE), 80, 0), ((NEIGHBOUR, HOT), 55, 1)],
)
def test_a_hot_gpu_is_chosen_after_a_cool_one_and_before_a_busy_one(machine, stretches, max_temperature, chosen):
    machine(*stretches)
    with reserve(visible_devices(), 1, max_temperature=max_temperature) as (device,):
        assert device.uuid == UUIDS[chosen]
