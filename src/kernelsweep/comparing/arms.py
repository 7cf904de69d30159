"""Tells which kind of arm each argument is, and gives the arms short, distinct names."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from itertools import takewhile

from kernelsweep.comparing.python_files import PythonFile
from kernelsweep.errors import KernelsweepError, suggestion

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
_IN_A_FILE = re.compile(rf"(.+\.py):({_NAME})")
_IN_A_MODULE = re.compile(rf"([\w./-]+):({_NAME})")
_LONGEST_NAME = 48


class Kind(Enum):
    """What an arm is. The value describes it in messages."""

    FUNCTION = "a function"
    FILE = "a Python file"
    COMMAND = "a command"


def kind_of_all(arms: Sequence[str]) -> Kind:
    """The kind that all the arms have. Raises if there are too few, or they are of several kinds."""
    if len(arms) < 2:
        raise KernelsweepError("A comparison needs a baseline and at least one more arm. Give two or more.")
    if not all(arm.strip() and "\0" not in arm for arm in arms):
        raise KernelsweepError("An arm is empty, or has a NUL character. Give FILE:FUNCTION or a command in quotes.")
    first, *kinds = map(_kind_of, arms)
    for arm, kind in zip(arms[1:], kinds, strict=True):
        if kind is not first:
            raise KernelsweepError(
                f"'{arms[0]}' is {first.value}, but '{arm}' is {kind.value}. The arms must be all FILE:FUNCTION, "
                "all commands in quotes, or a KernelBench problem's file and those of its candidates."
            )
    return first


def split_function(text: str) -> tuple[str, str] | None:
    """The file or module and the name of FILE:NAME or MODULE:NAME, or None for any other text."""
    match = _IN_A_FILE.fullmatch(text) or _IN_A_MODULE.fullmatch(text)
    return (match[1], match[2]) if match else None


def require_file(path: str) -> None:
    if not os.path.isfile(path):
        folder, name = os.path.split(path)
        present = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        hint = suggestion(name, files) if (files := [each for each in present if each.endswith(".py")]) else ""
        raise KernelsweepError(f"There is no file {path}. {hint or 'Paths start from the current folder.'}")


def _kind_of(arm: str) -> Kind:
    is_one_word = not re.search(r"[\s|&;<>$]", arm)
    if (parts := split_function(arm)) and (is_one_word or os.path.isfile(parts[0])):
        return Kind.FUNCTION
    if is_one_word and (unfinished := re.fullmatch(r"(.+\.py):.*", arm)):
        raise KernelsweepError(f"'{arm}' does not end in a function's name. Write {unfinished[1]}:NAME.")
    if not arm.endswith(".py"):
        return Kind.COMMAND
    if not os.path.isfile(arm):
        return Kind.FILE if is_one_word and ("/" in arm or not shutil.which(arm)) and "{" not in arm else Kind.COMMAND
    is_script = os.access(arm, os.X_OK) and "/" in arm and PythonFile(arm).names.isdisjoint(("Model", "ModelNew"))
    return Kind.COMMAND if is_script else Kind.FILE


def arm_names(arms: Sequence[str], kind: Kind) -> list[str]:
    """A name for each arm: the shortest spelling that tells the arms apart, and a number for a repeated one."""
    texts = [printable(" ".join(arm.split())) for arm in arms]
    if kind is Kind.COMMAND:
        columns = zip(*(text.split()[:-1] for text in texts), strict=False)
        shared = " ".join(words[0] for words in takewhile(lambda words: len({*words}) == 1, columns))
        ends = [text if len(text) <= _LONGEST_NAME or not shared else f"...{text[len(shared) :]}" for text in texts]
        spellings = [[*map(_shortened, texts)], [*map(_shortened, ends)]]
    else:
        paths = [re.sub(r"\.py(?=:|$)", "", text) for text in texts]
        spellings = [[text.rpartition(":")[2] for text in texts]] if kind is Kind.FUNCTION else []
        spellings += [[*map(os.path.basename, paths)], paths]
    names = next((each for each in spellings if len({*each}) == len({*texts})), spellings[-1])
    taken, counts = list[str](), Counter[str]()
    for name in names:
        candidate = name
        while candidate in taken:
            counts[name] += 1
            candidate = f"{name} #{counts[name] + 1}"
        taken.append(candidate)
    return taken


def printable(text: str) -> str:
    """The text with escapes in place of the characters that a terminal would act on."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _shortened(text: str) -> str:
    half = (_LONGEST_NAME - 3) // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}...{text[-half:]}"
