"""Makes the study for arms that are Python functions, or a KernelBench problem and its candidates.

Mistakes that the files' text makes certain are reported here, before anything starts.
"""

import ast
import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernelsweep.comparing.arms import Kind, arm_names, require_file, split_function
from kernelsweep.comparing.options import Options
from kernelsweep.comparing.python_files import PythonFile, Signature, file_of_module, modules_imported_by
from kernelsweep.comparing.study import STATE_VARIABLE, Settings, Study, literal, state_digest
from kernelsweep.errors import KernelsweepError, suggestion

_OBVIOUS_INPUTS = ("get_inputs", "make_inputs", "inputs")
_AFFECTS_A_CALL = re.compile(r"PYTHONPATH|(OMP|MKL|OPENBLAS|TORCH|PYTORCH|TRITON|CUPY|CUBLAS|CUDNN|NVIDIA_TF32)\w*")
_OBVIOUS_INIT = "get_init_inputs"
_GPU_LIBRARIES = (
    "torch triton cupy cupyx jax tensorflow keras numba.cuda cuda pycuda nvmath cutlass cudnn tensorrt warp taichi "
    "tilelang helion tvm mlx paddle cudf cuml pyopencl flash_attn flashinfer xformers"
)


class Function:
    """A FILE:NAME or MODULE:NAME of the user's, with its file if that can be found."""

    def __init__(self, text: str, role: str = "An arm") -> None:
        if not (parts := split_function(text)):
            raise KernelsweepError(f"{role} takes FILE:NAME or MODULE:NAME, such as bench.py:f, and not '{text}'.")
        self.place, self.name = os.path.expanduser(parts[0]), parts[1]
        is_file = self.place.endswith(".py") or not all(part.isidentifier() for part in self.place.split("."))
        if is_file:
            require_file(self.place)
        path = self.place if is_file else file_of_module(self.place)
        self.file = PythonFile(path) if path else None
        top = self.name.partition(".")[0]
        # A package also has its modules as attributes.
        if self.file and self.file.lacks(top) and not self.file.path.endswith("__init__.py"):
            raise KernelsweepError(f"{path} has no '{top}'. {suggestion(top, self.file.definitions)}")

    def __str__(self) -> str:
        return f"{self.place}:{self.name}"

    @property
    def definition(self) -> ast.AST | None:
        return self.file.definition(self.name) if self.file else None

    @property
    def signature(self) -> Signature | None:
        return self.file.signature(self.name) if self.file else None

    @property
    def constructor(self) -> Signature | None:
        is_class = self.file and isinstance(self.definition, ast.ClassDef)
        return self.file.signature(self.name, ["__init__"]) if self.file and is_class else None

    def neighbours(self, names: Iterable[str]) -> list[str]:
        """Those of these functions that its file defines."""
        return [f"{self.place}:{name}" for name in names if self.file and name in self.file.definitions]


def kernelbench_study(files: Sequence[str], options: Options) -> Study:
    problem, *candidates = files
    for path in files:
        require_file(path)
    if (file := PythonFile(problem)).lacks("Model"):
        function = next((name for name in file.definitions if name not in _OBVIOUS_INPUTS), "NAME")
        raise KernelsweepError(
            f"{problem} has no class Model, so it is not a KernelBench problem, which comes before its candidates. "
            f"Name a function, as in {problem}:{function}, or give a command, as in 'python3 {problem}'."
        )
    for path in (path for path in candidates if PythonFile(path).lacks("ModelNew")):
        remedy = f"To compare other classes, name each: {problem}:Model {path}:NAME"
        raise KernelsweepError(f"{path} has no class ModelNew, which a KernelBench candidate needs. {remedy}.")
    init = options.init or (None if file.lacks(_OBVIOUS_INIT) else f"{problem}:{_OBVIOUS_INIT}")
    options = replace(options, inputs=options.inputs or f"{problem}:get_inputs", init=init)
    arms = [f"{problem}:Model", *(f"{path}:ModelNew" for path in candidates)]
    return function_study(arms, options, arm_names(files, Kind.FILE))


def function_study(texts: Sequence[str], options: Options, names: Sequence[str] = ()) -> Study:
    if options.timer == "wall":
        problem = f"{options.spelled('timer', 'wall')} would time the whole interpreter, and not a call"
        raise KernelsweepError(f"{problem}. For a call's time on the host, give {options.spelled('timer', 'latency')}.")
    arms, notes = [*map(Function, texts)], list[str]()
    reference = Function(options.reference, options.spelled("reference")) if options.reference else arms[0]
    inputs, init = _inputs(arms[0], options, notes), _init([*arms, reference], options, notes)
    makers = [each for each in (inputs, init) if each]
    _check_axes([*arms, reference], makers, options)
    defaults: Settings = {
        "python": _interpreter(options),
        "env": {STATE_VARIABLE: state_digest({n: v for n, v in os.environ.items() if _AFFECTS_A_CALL.fullmatch(n)})},
        "preload": options.preload,
        "inputs": inputs and literal(str(inputs)),
        "init": init and literal(str(init)),
        "reference": literal(str(reference)),
        "mutates": [*options.mutates] or None,
        "backward": options.backward or None,
        "check": {"rtol": options.rtol, "atol": options.atol},
        "timing": {"timer": options.timer},
    }
    names = names or arm_names(texts, Kind.FUNCTION)
    kernels: dict[str, Settings] = {name: {"call": literal(str(arm))} for name, arm in zip(names, arms, strict=True)}
    return Study(kernels, defaults, options.device or _default_device([*arms, reference, *makers]), options, notes)


def _inputs(baseline: Function, options: Options, notes: list[str]) -> Function | None:
    option = options.spelled("inputs")
    if options.inputs:
        return Function(options.inputs, option)
    if len(found := baseline.neighbours(_OBVIOUS_INPUTS)) > 1:
        raise KernelsweepError(f"The arguments could come from {' or '.join(found)}. Choose one with {option}.")
    if found:
        notes.append(f"The arguments come from {found[0]}.")
        return Function(found[0])
    if needed := _without_a_value(baseline.signature, options):
        raise KernelsweepError(
            f"{baseline} needs arguments ({', '.join(needed)}). Add a function make_inputs to its file that returns "
            f"them as a tuple, or name one with {options.spelled('inputs', 'FILE:NAME')}."
        )
    return None


def _init(called: Sequence[Function], options: Options, notes: list[str]) -> Function | None:
    if options.init:
        if all(isinstance(each.definition, ast.FunctionDef) for each in called):
            raise KernelsweepError(f"{options.spelled('init')} is for classes, and these are functions. Remove it.")
        return Function(options.init, options.spelled("init"))
    if isinstance(called[0].definition, ast.ClassDef) and (found := called[0].neighbours([_OBVIOUS_INIT])):
        notes.append(f"The constructor's arguments come from {found[0]}.")
        return Function(found[0])
    if needed := _without_a_value(called[0].constructor, options):
        raise KernelsweepError(
            f"The constructor of {called[0]} needs arguments ({', '.join(needed)}). "
            f"Name a function that returns them with {options.spelled('init', 'FILE:NAME')}."
        )
    return None


def _without_a_value(signature: Signature | None, options: Options) -> list[str]:
    return [name for name in signature.required if name not in options.axes] if signature else []


def _check_axes(called: Sequence[Function], makers: Sequence[Function], options: Options) -> None:
    """Raises for a parameter that no axis fills, and for an axis that would label one measurement with many values."""
    for maker in makers:
        for name in _without_a_value(maker.signature, options):
            # The harness gives the inputs function a seed.
            if name == "seed":
                continue
            raise KernelsweepError(f"{maker} needs a value for '{name}'. Add {options.spelled_axis(name)}.")
    signatures = [each.signature for each in (*called, *makers)]
    signatures += [each.constructor for each in called if isinstance(each.definition, ast.ClassDef)]
    if all(each and not each.takes_any_keyword for each in signatures):
        known = {name for each in signatures if each for name in each.names}
        for axis in (axis for axis in options.axes if axis not in known):
            remedy = f"Add a parameter '{axis}' to {makers[0] if makers else called[0]}, or remove the axis"
            raise KernelsweepError(f"No function takes the axis '{axis}', so it would change nothing. {remedy}.")


def _interpreter(options: Options) -> str | None:
    given = options.python or (sys.executable if options.are_keywords else None)
    if not shutil.which(program := os.path.expanduser(given or "python3")):
        raise KernelsweepError(f"There is no interpreter {program}. Name one with {options.spelled('python', 'PATH')}.")
    return literal(program) if given else None


def _default_device(functions: Sequence[Function]) -> str:
    modules = modules_imported_by(each.file.path for each in functions if each.file)
    modules |= {each.place for each in functions if not each.file}

    def uses(library: str) -> bool:
        return any(f"{module}.".startswith(f"{library}.") for module in modules)

    return "cpu" if uses("numpy") and not any(map(uses, _GPU_LIBRARIES.split())) else "cuda"
