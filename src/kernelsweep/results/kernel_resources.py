"""The registers, shared memory and spills of the kernels that a cell ran, from among those that its build compiled."""

import re
from collections.abc import Iterator, Sequence

from kernelsweep.backends.nvidia.nvcc import RESOURCES
from kernelsweep.readers.kernel_names import demangled, function_name, kernel_digest, template_arguments
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.latest_results import Result
from kernelsweep.results.record_metrics import Row


def resource_columns(cell: CellResults) -> Row:
    """The largest of each resource over the kernels that ran. It is left out unless it is known for all of them."""
    compiled = _compiled(cell)
    if not (compiled or cell.measured("profile")):
        return {}
    kernels = [*_kernels_that_ran(cell, compiled)]
    known = (name for name in RESOURCES if kernels and all(name in kernel for kernel in kernels))
    return {name: max(kernel[name] for kernel in kernels) for name in known}


def compiled_kernels(cell: CellResults) -> tuple[list[Row], bool]:
    """The build's kernels that the cell ran, and True; or all of them and False, if it is unknown which ran.

    There are none if the cell also ran a kernel that its build did not compile.
    """
    if not (traced := _traced(cell)):
        return [*_compiled(cell)], False
    own = {_digest_of(kernel): kernel for kernel in _for_its_gpu(_compiled(cell), traced)}
    ran = traced.metrics["kernels"]
    return [own[digest] for digest in ran] if own.keys() >= {*ran} else [], True


def _compiled(cell: CellResults) -> Sequence[Row]:
    return build.metrics.get("compiled", ()) if (build := cell.stages.get("build")) else ()


def _traced(cell: CellResults) -> Result | None:
    return next((each for each in map(cell.measured, ("trace", "timing")) if each and "kernels" in each.metrics), None)


def _kernels_that_ran(cell: CellResults, compiled: Sequence[Row]) -> Iterator[Row]:
    """What is known of each kernel's resources. A library's kernel is not among the compiled ones."""
    traced = _traced(cell)
    if profile := cell.measured("profile"):
        own = _for_its_gpu(compiled, profile)
        for name, measured in profile.metrics["launched"]:
            yield _agreed(_matching(name, measured, own, traced)) | measured
    elif traced:
        own = _for_its_gpu(compiled, traced)
        for digest in traced.metrics["kernels"]:
            yield _agreed([kernel for kernel in own if _digest_of(kernel) == digest])
    else:
        ran = cell.measured("timing") or cell.measured("check")
        own = _for_its_gpu(compiled, ran)
        if pattern := cell.entry["region_kernel"]:
            own = [kernel for kernel in own if re.search(pattern, function_name(demangled(kernel["function"])))]
        # A cell that was only compiled describes its build.
        yield from [_agreed(own)] if ran else own


def _matching(name: str, measured: Row, compiled: Sequence[Row], traced: Result | None) -> list[Row]:
    """The compiled kernels that may be the one that ncu saw. ncu shortens names, so they cannot just be compared."""
    found = [each for each in compiled if function_name(demangled(each["function"])) == function_name(name)]
    # With other registers it is a namesake, or the driver compiled it again from PTX.
    found = [each for each in found if each["registers"] == measured.get("registers", each["registers"])]
    if traced:
        found = [each for each in found if _digest_of(each) in traced.metrics["kernels"]] or found
    arguments = template_arguments(name)
    return [each for each in found if template_arguments(demangled(each["function"])) == arguments] or found


def _for_its_gpu(compiled: Sequence[Row], result: Result | None) -> Sequence[Row]:
    """Of a build for several architectures, the kernels for the GPU that ran it."""
    arch = result and result.provenance.origin.get("gpu_arch")
    return [kernel for kernel in compiled if kernel["arch"].rstrip("af") == arch] or compiled


def _agreed(candidates: Sequence[Row]) -> Row:
    """The resources that are the same whichever of these kernels it is."""
    values = {name: {kernel[name] for kernel in candidates} for name in RESOURCES}
    return {name: own.pop() for name, own in values.items() if len(own) == 1}


def _digest_of(kernel: Row) -> str:
    return kernel_digest(demangled(kernel["function"]))
