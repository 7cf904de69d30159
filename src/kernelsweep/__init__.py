"""Build, check, time, profile and trace kernels over a config matrix."""

__all__ = ["WORKFLOW", "KernelsweepError", "__version__", "compare", "list_cells", "load_results"]
__version__ = "0.1.0"

# Users' interpreters load the harness through this file, so each name is imported only when it is used.
# Even `typing` or `pathlib` would put off the moment from which Ctrl-C leaves no traceback.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from kernelsweep.api import list_cells, load_results
    from kernelsweep.comparing.python_function import compare
    from kernelsweep.errors import KernelsweepError
    from kernelsweep.shipped_files import WORKFLOW
else:
    _MODULES = {
        "WORKFLOW": "shipped_files",
        "KernelsweepError": "errors",
        "compare": "comparing.python_function",
        "list_cells": "api",
        "load_results": "api",
    }

    def _stop_loading(*_arms: object, **_options: object) -> None:
        """`compare` in a measured process, which imports the user's script only for the functions above the call."""
        from kernelsweep.harness.functions.loading import StopLoading

        raise StopLoading

    def _is_measured_process() -> bool:
        import os
        import sys

        return "KERNELSWEEP_DEVICE" in os.environ and "kernelsweep.harness.functions.loading" in sys.modules

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'kernelsweep' has no attribute '{name}'")
        if name == "compare" and _is_measured_process():
            return _stop_loading
        from importlib import import_module

        return getattr(import_module(f"kernelsweep.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
