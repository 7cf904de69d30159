"""The registers, shared memory and spills of the kernels that a cell ran, from among those that its build compiled."""

from collections.abc import Iterator, Sequence

from kernelsweep.backends.nvidia.nvcc import RESOURCES
from kernelsweep.readers.kernel_names import demangled, function_name, kernel_digest, template_arguments
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.latest_results import Result
from kernelsweep.results.record_metrics import Row


def resource_columns(cell: CellResults) -> Row:
    """The largest of each resource over the kernels that ran. It is left out unless it is known for all of them."""
    compiled = build.metrics.get("compiled", []) if (build := cell.stages.get("build")) else []
    if not (compiled or cell.measured("profile")):
        return {}
    kernels = [*_kernels_that_ran(cell, compiled)]
    known = (name for name in RESOURCES if kernels and all(name in kernel for kernel in kernels))
    return {name: max(kernel[name] for kernel in kernels) for name in known}


def _kernels_that_ran(cell: CellResults, compiled: Sequence[Row]) -> Iterator[Row]:
    """What is known of each kernel's resources. A library's kernel is not among the compiled ones."""
    traced = next((r for r in map(cell.measured, ("trace", "timing")) if r and "kernels" in r.metrics), None)
    if profile := cell.measured("profile"):
        own = _for_its_gpu(compiled, profile)
        for name, measured in profile.metrics["launched"]:
            yield _agreed(_matching(name, measured, own, traced)) | measured
    elif traced:
        own = _for_its_gpu(compiled, traced)
        for digest in traced.metrics["kernels"]:
            yield _agreed([kernel for kernel in own if _digest_of(kernel) == digest])
    else:
        yield _agreed(_for_its_gpu(compiled, cell.measured("timing") or cell.measured("check")))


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
