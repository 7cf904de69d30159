"""Lists the machine code in a built program with cuobjdump, which needs no GPU."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from kernelsweep.backends.nvidia.toolkit import find_binary_tool
from kernelsweep.errors import UnusableOutput
from kernelsweep.host.process import run_process

_HEADING = re.compile(r"\s*(code for|Function :) (\S+)")
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]+)\*/\s*(.*?)\s*;")
_TIMEOUT_SECONDS = 300


def machine_code(program: Path, symbols: Collection[str]) -> dict[tuple[str, str], str]:
    """The listings of these kernels, by symbol and architecture."""
    cuobjdump, nvdisasm = map(find_binary_tool, ("cuobjdump", "nvdisasm"))
    if not (cuobjdump and nvdisasm):
        raise UnusableOutput(
            "cuobjdump is missing. `pip install nvidia-cuda-cuobjdump nvidia-cuda-nvdisasm` supplies it"
        )
    env = {**os.environ, "PATH": os.pathsep.join((os.path.dirname(nvdisasm), os.environ.get("PATH", "")))}
    command = [cuobjdump, "-sass", "-fun", ",".join(symbols), str(program)]
    finished = run_process(command, timeout=_TIMEOUT_SECONDS, env=env)
    if finished.crash or finished.timed_out:
        raise UnusableOutput(f"cuobjdump failed: {finished.stderr.strip()[-200:] or finished.crash or 'it timed out'}")
    return read_listings(finished.stdout)


def read_listings(text: str) -> dict[tuple[str, str], str]:
    """Parses `cuobjdump -sass`. The listings have no addresses, encodings or padding."""
    functions: dict[tuple[str, str], list[tuple[int, str]]] = {}
    arch, instructions = "", list[tuple[int, str]]()
    for line in text.splitlines():
        if found := _INSTRUCTION.match(line):
            instructions.append((int(found[1], 16), " ".join(found[2].split())))
        elif (found := _HEADING.match(line)) and found[1] == "code for":
            arch = found[2]
        elif found:
            instructions = functions[found[2], arch] = []
    for own in functions.values():
        while own and own[-1][1] in ("NOP", f"BRA {own[-1][0]:#x}"):
            own.pop()
    if not functions or not all(functions.values()):
        raise UnusableOutput("cuobjdump lists no machine code. A build for a virtual architecture has only PTX")
    return {key: "\n".join(instruction for _, instruction in own) for key, own in functions.items()}
