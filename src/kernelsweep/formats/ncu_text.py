"""The tables that ncu prints without --csv. A ruler of dashes gives each table's columns."""

import re
from collections.abc import Sequence

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.ncu_launches import Launch, Printed

_PROCESS = re.compile(r"\[([0-9]{1,12})\] \S.*@\S+")
_LAUNCH = re.compile(
    r" {2,4}(?P<kernel>\S.*?)(?: (?P<grid>\([0-9, ]+\))x(?P<block>\([0-9, ]+\))|, [0-9]{4}-\w+-[0-9]+ [0-9:]+)"
    r", (?:Context [0-9]+, Stream (?P<stream>[0-9]+).*|.*Invocations (?P<count>[1-9][0-9]{0,6}))"
)
_RULER = re.compile(r" +-{3,}( -{3,}){2,4}")


def launches_in_text(lines: Sequence[str]) -> list[Launch]:
    launches: list[Launch] = []
    process, section = None, ""
    columns: list[slice] = []
    # A ruler opens a table, and a ruler or an empty line closes it. Rules have tables too, without units.
    is_open, has_rows, has_units = False, False, True
    for line in map(str.rstrip, lines if lines[-1] else lines[:-1]):
        if heading := _PROCESS.fullmatch(line):
            process = int(heading[1])
        elif heading := _LAUNCH.fullmatch(line) if ", Context " in line or "Invocations" in line else None:
            grid, block, stream = (heading[name] or "" for name in ("grid", "block", "stream"))
            count = int(heading["count"]) if heading["count"] else None
            launches.append(Launch(process, heading["kernel"], grid, block, stream, average_of=count))
            section, is_open = "", False
        elif line.lstrip().startswith("Section: "):
            section = line.partition(": ")[2]
        elif launches and _RULER.fullmatch(line):
            columns = [slice(*dashes.span()) for dashes in re.finditer("-+", line)]
            is_open, has_rows = not (is_open and has_rows), False
        elif not line:
            is_open, has_units = False, True
        elif line.lstrip().startswith("Metric Name "):
            has_units = "Metric Unit" in line
        elif is_open and has_units:
            has_rows = True
            name, unit, value = (line[part].strip() for part in (*columns[:2], slice(columns[-1].start, None)))
            launches[-1].printed.append(Printed(name, unit, value, section))
    if is_open or not all(launch.printed for launch in launches):
        raise UnusableOutput("ncu's table is cut off")
    return launches
