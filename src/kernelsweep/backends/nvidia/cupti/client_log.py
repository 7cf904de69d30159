"""Reads the text log of a program that has its own CUPTI client. docs/traces.md shows its lines."""

import re
from collections.abc import Iterator

from kernelsweep.errors import UnusableOutput
from kernelsweep.model.trace_activities import GPU_WORK, Activity, api_name
from kernelsweep.readers.text import lines_of

_KIND = r"(?:(?:CONC(?:URRENT)?[ _])?KERNEL|RUNTIME|DRIVER|UVM MEMCPY|MEMCPY|MEMSET)"
_SEP, _INT = r'"? *[,;\t] *"?', "[0-9]{1,20}"
# The program's own output may precede a record on its line.
_RECORD = re.compile(
    rf"(?P<word>{_KIND}) (?P<name>(?:(?!\b{_KIND} ).)*?)(?: \(cbid=[0-9]+\))?(?:{_SEP}size (?P<size>{_INT}))?"
    rf"{_SEP}(?P<start>{_INT}){_SEP}(?P<end>{_INT}){_SEP}(?P<duration>-?{_INT})"
    rf"(?:{_SEP}process {_INT}{_SEP}thread (?P<thread>{_INT}){_SEP}correlation (?P<correlation>{_INT}))?"
    r'[ ,;\t"]*$'
)
# Enough of a record that it cannot be the program's own output, such as "KERNEL done, 5 runs".
_PART_OF_A_RECORD = re.compile(
    rf"{_KIND} .*(\(cbid=|{_SEP}size [0-9]|{_SEP}[0-9]{{7,}}{_SEP}[0-9])|^{_KIND} .*{_SEP}[0-9]{{7}}"
)
_DROPPED = re.compile(r"Dropped ([0-9]*[1-9][0-9]*) activity records")
_KINDS = {"RUNTIME": "runtime", "DRIVER": "driver", "MEMCPY": "copy", "MEMSET": "memset"}
_DIRECTIONS = {f"BYTES_TRANSFER_{direction.upper()}": direction for direction in ("HtoD", "DtoH", "DtoD")}


def is_cupti_log(text: str) -> bool:
    return bool(_DROPPED.search(text)) or any(_RECORD.search(x) or _PART_OF_A_RECORD.search(x) for x in lines_of(text))


def read_cupti_log(text: str) -> Iterator[Activity]:
    if dropped := _DROPPED.search(text):
        raise UnusableOutput(f"CUPTI dropped {dropped[1]} records, so the log is incomplete. Give it larger buffers")
    has_work, lines = False, lines_of(text)
    for number, line in enumerate(lines, 1):
        record = _RECORD.search(line)
        # A record before the name's end is two lines that ran together.
        if record and not _PART_OF_A_RECORD.search(line[: record.end("name")]):
            for activity in _activities(record, f"line {number}"):
                has_work |= activity.kind in GPU_WORK
                yield activity
        elif _PART_OF_A_RECORD.search(line) or (number == len(lines) and re.match(f"{_KIND} ", line)):
            raise UnusableOutput(f"the CUPTI log is cut off or damaged at line {number}: {line[:120]!r}")
    if not has_work:
        raise UnusableOutput("the CUPTI log has no kernel or copy. The program must flush CUPTI's buffers at its end")


def _activities(record: re.Match[str], where: str) -> list[Activity]:
    word, name = record["word"], record["name"].strip()
    start, end, duration, size = (int(record[group] or 0) for group in ("start", "end", "duration", "size"))
    if word == "UVM MEMCPY" and name not in _DIRECTIONS:
        # A CPU fault has an address for its size, and no end. Thrashing and the like move nothing.
        if name.startswith("CPU_PAGE_FAULT"):
            end, duration, size = start, 0, 1
        elif not name.startswith("GPU_PAGE_FAULT"):
            return []
    if not 0 < start <= end < 2**63 or duration != end - start or size >= 2**63:
        raise UnusableOutput(f"the CUPTI log is cut off or damaged at {where}: start, end and duration do not agree")
    if word == "UVM MEMCPY":
        kind, name = ("migration", _DIRECTIONS[name]) if name in _DIRECTIONS else ("fault", name[:3])
        return [Activity(kind, name, start, end, amount=size)]
    if record["thread"]:
        thread, correlation = (int(record[group]) % 2**63 for group in ("thread", "correlation"))
        return [Activity(_KINDS.get(word, "runtime"), api_name(name), start, end, thread, correlation=correlation)]
    return [Activity(_KINDS.get(word, "kernel"), api_name(name) if word in _KINDS else name, start, end, amount=size)]
