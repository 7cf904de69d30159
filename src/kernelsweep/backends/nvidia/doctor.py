"""The checks of `kernelsweep doctor` for NVIDIA's driver and tools. The last three run probe.cu on a GPU.

Each returns a line on what it found, or raises `CheckFailed`.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from kernelsweep.backends.nvidia.cupti.tracer import compile_command, tracing_env
from kernelsweep.backends.nvidia.cupti.tracer_start import read_tracer_start
from kernelsweep.backends.nvidia.devices import Device, device_problems, selection_of, visible_devices, why_no_device
from kernelsweep.backends.nvidia.ncu import command as ncu
from kernelsweep.backends.nvidia.ncu.error_messages import machine_fault, unknown_metric
from kernelsweep.backends.nvidia.ncu.output_parser import read_ncu
from kernelsweep.backends.nvidia.toolkit import find_cupti, find_ncu, find_nvcc, with_nvcc
from kernelsweep.errors import CheckFailed, UnusableOutput
from kernelsweep.harness import INCLUDE_FOLDER, TRACER_SOURCE
from kernelsweep.host.failure_reasons import require_success
from kernelsweep.host.process import Finished, printed_version, run_process
from kernelsweep.model.builds_and_runs import Region

_TIMEOUT_SECONDS = 120

_INSTALL_TOOLKIT = "Install the CUDA toolkit, and put its bin on PATH or set CUDA_HOME"
_CUDA_13_WHEELS = 'pip install "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl,nvtx,cupti]==13.0.*"'
_CUDA_12_PACKAGES = "conda install -c conda-forge cuda-version=12.9 cuda-nvcc cuda-cupti-dev cuda-nvtx-dev"
# The oldest driver and architecture that CUDA 13 supports.
_CUDA_13_DRIVER, _CUDA_13_ARCH = 580, 75

_REGION = Region(nvtx="probe")
# A Jetson has no DRAM counters.
_DRAM_COUNTER, _L2_COUNTER = "dram__bytes.sum", "lts__t_sectors.sum"
_LAUNCH_REMEDIES = {
    "insufficient|unsupported toolchain|forward compat": "The driver is older than the toolkit. Update it, or use the "
    "CUDA release that nvidia-smi shows",
    "busy or unavailable|out of memory": "Another process has the GPU. Wait for it: nvidia-smi lists them",
    "no CUDA-capable device": "CUDA cannot use the GPU that the driver lists. A container needs the driver's `compute` "
    "capability",
    "": "See whether any CUDA program runs here. If none does, the driver needs to be loaded again",
}


def driver() -> str:
    if not (devices := visible_devices()):
        raise CheckFailed(*why_no_device())
    return f"{devices[0].driver}, with {len(devices)} GPU{'s' * (len(devices) > 1)}"


def unusable_gpus() -> str:
    """Fails if the driver lists a GPU that cannot be used, beside those that can."""
    if problems := device_problems():
        raise CheckFailed("; ".join(problem.cause for problem in problems), problems[0].remedy)
    return "all answer"


def toolkit_remedy() -> str:
    """How to get a CUDA toolkit that suits this machine's driver and GPUs."""
    for device in visible_devices():
        branch = device.driver.partition(".")[0]
        if (branch.isdecimal() and int(branch) < _CUDA_13_DRIVER) or int(device.arch[3:]) < _CUDA_13_ARCH:
            return f"{_INSTALL_TOOLKIT}. This machine needs CUDA 12, whose wheels have no nvcc. Or: {_CUDA_12_PACKAGES}"
    return f"{_INSTALL_TOOLKIT}. Or, with driver {_CUDA_13_DRIVER} or newer, take NVIDIA's wheels: {_CUDA_13_WHEELS}"


def cuda_compiler(folder: Path) -> str:
    """Compiles probe.cu for every GPU here, or for nvcc's default architecture if there is none."""
    if not (nvcc := find_nvcc()):
        raise CheckFailed("it is not on PATH, under CUDA_HOME or in a pip wheel", toolkit_remedy())
    archs = sorted({device.arch for device in visible_devices()})
    targets = [f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}" for arch in archs]
    # nvcc would let a shell expand what the package's path holds.
    source = str(shutil.copy(Path(__file__).with_name("probe.cu"), folder))
    (folder / "include").symlink_to(INCLUDE_FOLDER)
    command = [nvcc, "-std=c++17", *targets, f"-I{folder}/include", source, "-o", str(folder / "probe")]
    remedies = {
        "Unsupported gpu architecture": "This nvcc does not know this GPU. Put one that does first on PATH",
        "unsupported (GNU|clang) version": "Set NVCC_PREPEND_FLAGS='-ccbin g++-N' to a g++ that this nvcc supports",
        "Unsupported .version|fatal error: .*No such file|cannot find -l": "Parts of the toolkit are missing, or from "
        f"different releases. {toolkit_remedy()}",
        "": f"nvcc needs a host compiler that it supports, and a whole toolkit. {toolkit_remedy()}",
    }
    require_success(nvcc, run_command(command), remedies)
    return f"{nvcc} {compiler_version(nvcc)} compiled a kernel" + f" for {' and '.join(archs)}" * bool(archs)


def tracer(folder: Path) -> str:
    if not (cupti := find_cupti()):
        raise CheckFailed("it is not under CUDA_HOME, beside nvcc or in a pip wheel", toolkit_remedy())
    remedies = {
        "No such file": f"It needs the toolkit's headers too. {toolkit_remedy()}",
        "": f"The tracer needs CUDA 12.9 or newer. {toolkit_remedy()}",
    }
    command = compile_command(cupti, str(TRACER_SOURCE), str(folder / "tracer.so"))
    require_success(f"building the tracer against {cupti.library}, c++", run_command(command), remedies)
    return f"the tracer built against {cupti.library}"


def profiler() -> str:
    remedy = "Install Nsight Compute, and put its folder on PATH. Only the stage `profile` needs it"
    if not (ncu := find_ncu()):
        raise CheckFailed("it is not on PATH, under CUDA_HOME, in a pip wheel or in /opt/nvidia", remedy)
    require_success(ncu, finished := run_command([ncu, "--version"]), {"": remedy})
    return f"{ncu} {_version_number(finished.stdout)} starts"


def run_command(command: Sequence[str], env: Mapping[str, str] = {}) -> Finished:
    finished = run_process(command, timeout=_TIMEOUT_SECONDS, env=with_nvcc(os.environ) | {"LC_ALL": "C", **env})
    if finished.timed_out:
        finished.crash = f"did not end within {_TIMEOUT_SECONDS} s"
    return finished


def compiler_version(compiler: str) -> str:
    return _version_number(printed_version(compiler) or "")


def _version_number(printed: str) -> str:
    return number[0] if (number := re.search(r"\d+(\.\d+){2,}", printed)) else "of unknown version"


def launch(folder: Path, device: Device) -> str:
    require_success("the program", run_command([str(folder / "probe")], _device_env(device)), _LAUNCH_REMEDIES)
    return f"a kernel ran on {device.name}, and its result is right"


def counters(folder: Path, device: Device) -> str:
    for counter in (_DRAM_COUNTER, _L2_COUNTER):
        if (value := _read_counter(folder, device, counter)) is not None:
            return f"ncu read {counter} = {value:,.0f}"
    raise CheckFailed(f"ncu has no value for {counter}", "Name metrics that this GPU has under profile.metrics")


def _read_counter(folder: Path, device: Device, counter: str) -> float | None:
    log = Path(tempfile.mkdtemp(dir=folder), "ncu.log")
    launcher = ncu.command_line(find_ncu() or "ncu", log, None, {"metrics": [counter], "cache_control": "all"}, _REGION)
    finished = run_command([*launcher, str(folder / "probe")], _device_env(device))
    printed = log.read_text("utf-8", errors="replace") if log.exists() else ""
    if fault := machine_fault(f"{printed}\n{finished.stdout}\n{finished.stderr}"):
        raise CheckFailed(*fault.split(". ", 1))
    if unknown_metric(printed):
        return None
    remedy = "Use an ncu of the driver's CUDA release, and end any other ncu: it waits for those"
    try:
        value = read_ncu(printed).launches[0].metrics.get(counter)
    except UnusableOutput as problem:
        raise CheckFailed(f"ncu {finished.crash}" if finished.timed_out else str(problem), remedy) from None
    require_success("ncu", finished, {"": remedy})
    return value if isinstance(value, float) else None


def trace(folder: Path, device: Device) -> str:
    # Imported late: they need numpy, which may be the missing package.
    from kernelsweep.backends.nvidia.cupti.trace_files import read_traces
    from kernelsweep.stats.trace_regions import Timeline
    from kernelsweep.stats.traced_calls import traced_calls

    traces = Path(tempfile.mkdtemp(dir=folder))
    finished = run_command(
        [str(folder / "probe")], _device_env(device) | tracing_env(folder / "tracer.so", traces, False)
    )
    remedy = "Set CUDA_HOME to a toolkit of the driver's CUDA release. Until then, the timers `output` and `wall` work"
    if fault := read_tracer_start(traces).fault:
        raise CheckFailed(*fault.split(". ", 1))
    require_success("under the tracer, the program", finished, {"": remedy})
    if not any(traces.iterdir()):
        raise CheckFailed("CUDA did not load the tracer", remedy)
    try:
        timelines = [Timeline(each, with_host=False) for each in read_traces(traces)]
        time_ns = traced_calls(timelines, _REGION).busy_ns(side_by_side=False)[0]
    except UnusableOutput as problem:
        raise CheckFailed(str(problem), remedy) from None
    return f"CUPTI saw the kernel in its NVTX range, for {time_ns:,.0f} ns"


def _device_env(device: Device) -> dict[str, str]:
    return {"CUDA_VISIBLE_DEVICES": selection_of([device.uuid])}
