"""Lists the NVIDIA GPUs that CUDA_VISIBLE_DEVICES leaves visible, or says why there are none."""

import os
import re
import sys
from collections.abc import Sequence
from functools import cache

from kernelsweep.backends.nvidia.nvml import Device as Device
from kernelsweep.backends.nvidia.nvml import Gpu, Problem, inventory
from kernelsweep.host.process import run_process
from kernelsweep.model.builds_and_runs import GpuModel, Run

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"

# In a process of its own, since CUDA reads its variables only once, and does not survive a fork.
_CUDA_QUERY = """
import ctypes, uuid
cuda, count, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
found = ctypes.create_string_buffer(16)
if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
    raise SystemExit(1)
for index in range(count.value):
    if cuda.cuDeviceGet(ctypes.byref(device), index) or cuda.cuDeviceGetUuid(found, device):
        raise SystemExit(1)
    print(f"GPU-{uuid.UUID(bytes=found.raw)}")
"""


@cache
def visible_devices() -> list[Device]:
    return _selected_by(os.environ.get(VISIBLE_DEVICES), os.environ.get("CUDA_DEVICE_ORDER"))


@cache
def devices_for(gpu: GpuModel, count: int = 1) -> list[Device]:
    """The visible devices that match the GPU model and have the same name as the first, for a run that needs `count`.

    `H100` also matches the slower PCIe card and a MIG instance, and their times must not mix.
    """
    matching = [device for device in visible_devices() if gpu.matches(device.name)]
    whole_gpus = [device for device in matching if device.mig_index is None]
    # MIG instances cannot work together as GPUs do.
    usable = whole_gpus or (matching if count <= 1 else matching[:1])
    return [device for device in usable if device.name == usable[0].name]


def device_problems() -> list[Problem]:
    """What is wrong with an installed driver, or with its GPUs."""
    found = inventory()
    problems = (found.problem if found.has_driver else None, *(gpu.problem for gpu in found.gpus))
    return [problem for problem in problems if problem]


def why_no_device() -> Problem:
    """Why no GPU is visible: the cause and the remedy."""
    found, selection = inventory(), os.environ.get(VISIBLE_DEVICES)
    if problem := found.problem or next(iter(device_problems()), None):
        return problem
    if not found.gpus:
        remedy = "On a cluster, run this in a job that has one: srun --gpus 1 kernelsweep doctor"
        return Problem("the driver has no GPU", remedy)
    if _is_in_cudas_order(selection, os.environ.get("CUDA_DEVICE_ORDER")):
        remedy = "Give it a GPU's UUID, or set CUDA_DEVICE_ORDER=PCI_BUS_ID to count the GPUs as nvidia-smi does"
        return Problem(f"CUDA finds no GPU for {VISIBLE_DEVICES}='{selection}'", remedy)
    return Problem(f"{VISIBLE_DEVICES}='{selection}' hides every GPU", "Unset it, or give it an index or a GPU's UUID")


def why_env_conflicts(run: Run) -> str | None:
    """Why a CUDA_VISIBLE_DEVICES in the run's `env` cannot be obeyed: it hides a GPU that its job may get."""
    if not run.gpu or (selection := run.env.get(VISIBLE_DEVICES)) is None:
        return None
    order = run.env.get("CUDA_DEVICE_ORDER", os.environ.get("CUDA_DEVICE_ORDER"))
    if {*devices_for(run.gpu, run.gpu_count)} <= {*_selected_by(selection, order)}:
        return None
    return (
        f"`env` has {VISIBLE_DEVICES}='{selection}', but kernelsweep chooses and locks each job's GPU. "
        f"Set it for the whole sweep instead: {VISIBLE_DEVICES}={selection} kernelsweep run"
    )


def selection_of(uuids: Sequence[str]) -> str:
    """The value of CUDA_VISIBLE_DEVICES that selects these devices."""
    # CUDA takes a UUID only with its prefix. A Jetson's has none, and is that of its only GPU.
    return ",".join(uuid if uuid.startswith(("GPU-", "MIG-")) else "0" for uuid in uuids)


def filter_visible_devices(gpus: Sequence[Gpu], selection: str | None) -> list[Device]:
    """Applies CUDA_VISIBLE_DEVICES, with indices in PCI order. As in CUDA, a bad entry ends the list."""
    devices = [device for gpu in gpus for device in gpu.devices]
    if selection is None:
        return devices
    chosen = []
    for entry in map(str.strip, selection.split(",")):
        if entry.isdecimal():
            matches = [gpu.devices for gpu in gpus[int(entry) : int(entry) + 1]]
        elif entry.startswith("MIG-"):
            matches = [[each] for each in devices if each.uuid.startswith(entry) or each.mig_path == entry]
        else:
            start = entry.removeprefix("GPU-")
            matches = [gpu.devices for gpu in gpus if entry and gpu.uuid.removeprefix("GPU-").startswith(start)]
        # An unknown UUID may be that of a GPU that does not answer.
        if not matches and entry.startswith("GPU-") and not all(gpu.uuid for gpu in gpus):
            continue
        if len(matches) != 1:
            break
        # Of a GPU in MIG mode, CUDA takes the first instance.
        chosen += matches[0][:1]
    return [*dict.fromkeys(chosen)]


@cache
def _selected_by(selection: str | None, order: str | None) -> list[Device]:
    if selection and _is_in_cudas_order(selection, order):
        env = {**os.environ, VISIBLE_DEVICES: selection, "CUDA_DEVICE_ORDER": "FASTEST_FIRST"}
        asked = run_process([sys.executable, "-I", "-S", "-c", _CUDA_QUERY], timeout=120, env=env)
        selection = "" if asked.crash else ",".join(asked.stdout.split())
    return filter_visible_devices(inventory().gpus, selection)


def _is_in_cudas_order(selection: str | None, order: str | None) -> bool:
    """Whether only CUDA knows what the indices mean. By default it puts first the model that it takes to be fastest."""
    has_indices = any(re.fullmatch(r" *\d+ *", entry) for entry in (selection or "").split(","))
    return has_indices and order != "PCI_BUS_ID" and len({gpu.name for gpu in inventory().gpus if gpu.name}) > 1
