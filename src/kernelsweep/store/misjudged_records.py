"""Recognises the records in which an earlier release blamed a kernel for the trouble of a tool."""

import re

from kernelsweep.model.sanitizer_messages import CANNOT_RUN, GAVE_UP

WHY_MEASURED_AGAIN = "stored as wrong for a fault of the machine"

# No `wrong` is stored with these reasons any more, or its cell would be measured in every sweep.
_REASONS = re.compile(
    rf'"(mem|race|init|sync)check: (Warning: )?(Failed to initialize |Detected an |Sanitizer [a-z ]+|CUDA [A-Za-z ]+)?'
    rf"({'|'.join(CANNOT_RUN)}|{GAVE_UP})"
    r"|.*\. The cause may be that a process has room for one CUPTI client".encode()
)


def is_misjudged(status: str, reason_as_json: bytes) -> bool:
    return status == "wrong" and bool(_REASONS.match(reason_as_json))
