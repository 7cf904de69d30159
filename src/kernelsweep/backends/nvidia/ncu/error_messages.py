"""Recognises ncu's errors and warnings, and gives the remedy for each."""

import re

_NO_PERMISSION = "Ask the administrator to load the driver with NVreg_RestrictProfilingToAdminUsers=0"
_CHILDREN = "If child processes launch them, ncu needs --target-processes all, which profile.children: true gives it"
# Patterns of ncu's errors, each with its remedy. The first that matches decides.
_MACHINE_FAULTS = {
    "driver resource was unavailable or the user": "another tool holds the GPU's counters, or this user may not read "
    f"them. Stop other profilers, and pause DCGM with `dcgmi profile --pause`. Or: {_NO_PERMISSION}",
    "driver resource was unavailable": "another tool holds the GPU's counters. Stop other profilers, and pause DCGM "
    "with `dcgmi profile --pause`",
    "ERR_NVGPUCTRPERM": f"this user may not read GPU counters (ERR_NVGPUCTRPERM). {_NO_PERMISSION}",
    "lock file|InterprocessLockFailed": "ncu cannot take its lock file, which another user may have left. Remove it, "
    "or point TMPDIR at a folder of your own",
    "not compatible with Nsight Compute|Failed to initialize the profiler|failed to connect to the CUDA driver": "this "
    "ncu does not work with the machine's driver. Update the driver, or choose another ncu with profile.ncu",
    "Profiling is not supported": "this ncu cannot profile this GPU as it is set up. Choose another with profile.ncu",
    "lock GPU clock": "ncu may not lock this GPU's clocks. Set profile.clock_control: none",
}


def output_warnings(text: str) -> list[str]:
    """Warnings that launches may be missing from a file that has some, and may hold several runs."""
    warnings = ["one of its runs profiled no kernel"] * ("No kernels were profiled" in text)
    is_cut = text.count("==PROF== Connected to process") > text.count("==PROF== Disconnected from process")
    warnings += ["ncu left out a CUDA graph that has conditional nodes"] * skipped_a_graph(text)
    return warnings + ["ncu connected to a process that it never left, so launches may be missing"] * is_cut


def skipped_a_graph(text: str) -> bool:
    return "==WARNING== Kernel nodes of a graph which can have conditional nodes are not supported" in text


def error_lines(text: str) -> list[str]:
    """The error messages that ncu printed. A line that ends in a colon continues in the next."""
    return re.findall(r"==ERROR== *([^\r\n]*\S)", re.sub(r":\s*[\r\n]==ERROR== *", ": ", text))


def machine_fault(text: str) -> str | None:
    """The cause and remedy of an error that is the machine's fault and not the program's, if there is one."""
    errors = error_lines(text)
    for pattern, remedy in _MACHINE_FAULTS.items():
        if found := next((line for line in errors if re.search(pattern, line)), None):
            return f"{remedy}. ncu: {re.split(r'[.] +(?=[A-Z])', found)[0]}"
    return None


def unknown_metric(text: str) -> str | None:
    """The metric that ncu could not find.

    For a metric without a suffix, ncu's message has the regular expression that it expanded the name to.
    """
    found = re.search(r"==ERROR== Failed to find metric (?:regex:\^(\w+)\\\.\(sum\S*|(\S+))", text)
    return found[1] or found[2] if found else None


def why_no_launch(text: str) -> str:
    if "No kernels were profiled" not in text:
        return "ncu printed no launch. Its output is cut off, or it wrote only a report file"
    available = re.findall(r"^ *\d+\. (.*\S)", text.partition("Available Kernels:")[2], re.MULTILINE)
    if available:
        return f"No kernels were profiled. The program launches: {', '.join(available[:12])}"
    has_children = "launched by child processes" in text
    return "No kernels were profiled. " + (_CHILDREN if has_children else "Check the filter or region")
