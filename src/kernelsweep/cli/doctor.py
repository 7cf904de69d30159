"""`kernelsweep doctor` tests each tool in the way that the stages use it, and prints a remedy where one fails.

It needs no project, and leaves no file behind.
"""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from kernelsweep.backends.nvidia import doctor
from kernelsweep.backends.nvidia.devices import device_problems, visible_devices
from kernelsweep.backends.nvidia.gpu_locks import reserve
from kernelsweep.errors import CheckFailed
from kernelsweep.grouping import grouped
from kernelsweep.harness import INCLUDE_FOLDER
from kernelsweep.host.failure_reasons import require_success

_GPU_CHECKS = ("launch", "counters", "trace")

# Each required package's module. A sweep imports some only after GPU time has been spent.
MODULES = {
    **{name: name for name in ("jinja2", "matplotlib", "numpy", "pandas", "psutil", "pyarrow", "pydantic")},
    **{name: name for name in ("rich", "seaborn", "snakemake", "threadpoolctl")},
    **{"nvidia-ml-py": "pynvml", "pyelftools": "elftools", "pyyaml": "yaml", "scikit-learn": "sklearn"},
}
_INSTALL_COMPILER = "Install g++ 9 or newer, so that `c++` is on PATH"


def run_doctor(emit: Callable[[str], None]) -> bool:
    """Runs every check, printing each line as soon as it is known, and returns whether all passed."""
    checklist = _Checklist(emit)
    with tempfile.TemporaryDirectory(prefix="kernelsweep-doctor-") as name:
        folder = Path(name)
        checklist.run("packages", packages)
        checklist.run("c++", partial(host_compiler, folder))
        checklist.run("driver", doctor.driver, "packages")
        if checklist.works("driver") and device_problems():
            checklist.run("GPUs", doctor.unusable_gpus)
        checklist.run("nvcc", partial(doctor.cuda_compiler, folder), "packages", "c++")
        checklist.run("CUPTI", partial(doctor.tracer, folder), "c++")
        checklist.run("ncu", doctor.profiler)
        if checklist.works("driver"):
            _check_each_gpu_model(checklist, folder, emit)
        else:
            for check in _GPU_CHECKS:
                checklist.skip(check, "driver")
    failed = ", ".join(dict.fromkeys(checklist.failures))
    hosts_work = checklist.works("packages") and checklist.works("c++")
    still = " Kernels with `device: cpu` work all the same." * hosts_work
    emit(f"\nFailed: {failed}.{still}" if failed else "\nEverything works.")
    return not failed


class _Checklist:
    """Runs checks and remembers which passed, so that a check is skipped if one that it needs did not."""

    def __init__(self, emit: Callable[[str], None]) -> None:
        self._emit = emit
        self._works: dict[str, bool] = {}
        self.failures: list[str] = []

    def run(self, name: str, check: Callable[[], str], *needs: str) -> None:
        self._works[name] = False
        if missing := [each for each in needs if not self._works[each]]:
            self.skip(name, " and ".join(missing))
            return
        try:
            self._emit(f"{'ok':11}{name:10}{check()}")
            self._works[name] = True
        except CheckFailed as failure:
            self._emit(f"{'FAILED':11}{name:10}{failure}\n{'':11}{'remedy:':10}{failure.remedy}")
            self.failures.append(name)

    def skip(self, name: str, missing: str) -> None:
        self._emit(f"{'not tried':11}{name:10}needs {missing}")

    def works(self, name: str) -> bool:
        return self._works[name]


def _check_each_gpu_model(checklist: _Checklist, folder: Path, emit: Callable[[str], None]) -> None:
    for model, devices in grouped(visible_devices(), lambda device: device.name).items():
        with reserve(devices, 1, on_wait=partial(emit, f"waiting for a sweep's job to leave the {model}")) as (device,):
            checklist.run("launch", partial(doctor.launch, folder, device), "nvcc")
            checklist.run("counters", partial(doctor.counters, folder, device), "launch", "ncu")
            checklist.run("trace", partial(doctor.trace, folder, device), "launch", "CUPTI")


def packages() -> str:
    if missing := [package for package, module in MODULES.items() if not find_spec(module)]:
        raise CheckFailed(f"this Python lacks {', '.join(missing)}", f"pip install {' '.join(missing)}")
    return "all are installed"


def host_compiler(folder: Path) -> str:
    if not (compiler := shutil.which("c++")):
        raise CheckFailed("c++ is not on PATH", _INSTALL_COMPILER)
    (source := folder / "host.cpp").write_text("#include <kernelsweep.hpp>\nint main() {}\n")
    command = [compiler, "-std=c++17", f"-I{INCLUDE_FOLDER}", str(source), "-o", str(folder / "host")]
    require_success(compiler, doctor.run_command(command), {"": _INSTALL_COMPILER})
    remedy = "Point TMPDIR at a folder in which programs may run"
    require_success("the compiled program", doctor.run_command([str(folder / "host")]), {"": remedy})
    return f"{compiler} {doctor.compiler_version(compiler)} compiled a program, which ran"
