"""Decodes a program's output or a user's file, and finds lines, CSV fields and JSON reports in the text."""

import csv
import json
import re
from typing import Any

from kernelsweep.errors import UnusableOutput

# Control sequences such as colours; titles and links; and short sequences such as the ESC ( B of `tput sgr0`.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_LINE_END = re.compile(r"(?<!\r)\r+\n")
_ERASED = re.compile(r"^.*(?:\r(?:\x1b\[[0-9;]*m)*\x1b\[0?K|\x1b\[[12]K)", re.MULTILINE)
_OVERWRITTEN = re.compile(r"^.*\r(?=[^\r\n])", re.MULTILINE)
_REDRAWS = re.compile(rb"\r[^\r\n]|\x1b\[(?:[12]K|[01]?G)")
# An escaped backslash and a whole pair are matched only to be skipped.
_SURROGATE_ESCAPE = re.compile(r"\\(?:\\|u(?i:d[89ab]\w\w)\\u(?i:d[c-f]\w\w)|(?P<lone>u(?i:d[89a-f][0-9a-f]{2})))")


def output_text(output: bytes | bytearray) -> str:
    """What a process printed, as a terminal shows it in the end. It is always taken for UTF-8."""
    text = _without_erased_text(output.decode("utf-8-sig", errors="replace"))
    # With no newline anywhere, carriage returns are the line ends.
    return (_OVERWRITTEN.sub("", text) if "\r" in text and "\n" in text else text).replace("\r", "\n")


def redrawn_text(output: bytes | bytearray) -> str:
    """Every state of a process's output, each on its own line. Empty if it never draws a line again."""
    if not ((b"\r" in output or b"\x1b" in output) and _REDRAWS.search(output)):
        return ""
    return _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", output.decode(errors="replace"))).replace("\r", "\n")


def file_text(content: bytes) -> str:
    """A user's file as plain text, in the encoding that its byte-order mark or leading zero bytes give."""
    return _without_erased_text(content.decode(json.detect_encoding(content), errors="replace")).replace("\r", "\n")


def _without_erased_text(text: str) -> str:
    """The text without escape sequences and what they erase, and with carriage returns only inside lines."""
    text = _ESCAPE.sub("", _ERASED.sub("", _TO_FIRST_COLUMN.sub("\r", text))) if "\x1b" in text else text
    return _LINE_END.sub("\n", text) if "\r" in text else text


def lines_of(text: str) -> list[str]:
    """Splits the text into lines. Unlike `splitlines`, it keeps names whole that hold a form feed or the like."""
    return re.split(r"\r*\n|\r", text)


def fields_of(line: str, delimiter: str) -> list[str]:
    """Splits one CSV line into fields. May raise csv.Error.

    It takes a line at a time, so that a stray quote in other output cannot swallow the table.
    """
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def without_lone_surrogates(json_text: str) -> str:
    """Replaces each escaped lone surrogate in JSON with a question mark, since no results file can hold one."""
    return _SURROGATE_ESCAPE.sub(lambda escape: "?" if escape["lone"] else escape[0], json_text)


def benchmark_reports(text: str) -> list[dict[str, Any]]:
    """The JSON objects that list benchmarks. A wrapper script may have run the program more than once."""
    # Google Benchmark has written C's names for these numbers, and Windows paths unescaped.
    text = re.sub(r'(?<=": )-?(inf|nan(\(ind\))?)(?=\s*[,}])', "NaN", text)
    text = re.sub(r'("executable": ?")[^"\n]*\\[^"\n]*[^"\n\\]"', r'\1"', text)
    text = without_lone_surrogates(text)
    reports, decoder, end = [], json.JSONDecoder(), 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            try:
                found, end = decoder.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            reports += [found] if "benchmarks" in found else []
    if len(reports) < len(re.findall(r'"benchmarks"\s*:\s*\[', text)):
        raise UnusableOutput(
            "the JSON report is cut off, or other output runs through it. "
            "Have the program write it to a file, which in a sweep goes in {scratch}"
        )
    return reports
