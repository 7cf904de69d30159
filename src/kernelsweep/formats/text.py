"""From a program's bytes to plain text, and to the JSON that may stand among other output."""

import codecs
import json
import re
from typing import Any

from kernelsweep.errors import UnusableOutput

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")


def plain_text(output: bytes | bytearray) -> str:
    is_utf16 = output.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = output.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    return _COLOUR.sub("", text).replace("\r\n", "\n")


def reports_with(key: str, text: str) -> list[dict[str, Any]]:
    """The JSON objects that have this key. A wrapper script may have run the program more than once."""
    reports, decoder, end = [], json.JSONDecoder(), 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            try:
                found, end = decoder.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            reports += [found] if key in found else []
    if len(reports) < len(re.findall(rf'"{key}"\s*:\s*\[', text)):
        raise UnusableOutput(
            "the JSON report is cut off, or other output runs through it. Have the program write it to {scratch}"
        )
    return reports
