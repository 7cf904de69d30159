"""Writes a POSIX shell script that starts processes as a worker does, with every word quoted.

What is known only when the script runs, its temporary folder and the inherited variables, has a placeholder. The code
that makes a worker's commands can treat those as ordinary text.
"""

import os
import re
import secrets
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

# Random, so that no user's text has it, and without a character that would get it quoted.
_PLACEHOLDER = secrets.token_hex(12)
TEMPORARY = Path(f"/{_PLACEHOLDER}-")
INHERITED = {
    name: f"{_PLACEHOLDER}{name}{_PLACEHOLDER}" for name in ("PATH", "LIBRARY_PATH", "PYTHONPATH", "NVCC_APPEND_FLAGS")
}

_VARIABLE = f"{_PLACEHOLDER}[A-Z_]+{_PLACEHOLDER}"
# A control character, or a byte that is not UTF-8, would not survive being stored as text, shown and pasted.
_NOT_TEXT = "[\x01-\x08\x0b-\x1f\x7f\udc80-\udcff]+"
_NOT_LITERAL = re.compile(f"({TEMPORARY}|[: ]{_VARIABLE}|{_VARIABLE}[: ]?|{_NOT_TEXT})")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

# The folder's name gets into JSON, search paths and other scripts without quoting, so it must be plain.
_MAKE_FOLDER = (
    "case ${TMPDIR-} in '' | [!/]* | *[!A-Za-z0-9/._-]*) ks_dir=/tmp ;; *) ks_dir=$TMPDIR ;; esac",
    'ks_dir=$(mktemp -d "$ks_dir/kernelsweep-reproduce.XXXXXX")',
)


class ShellScript:
    """A script under construction. It stops at the first process that fails, with that one's exit code."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._logs: list[str] = []
        # Whether the temporary folder will hold something to look at.
        self.keeps_its_folder = False

    def comment(self, text: str) -> None:
        self._lines += ["", f"# {text}"]

    def command(self, *words: str | Path) -> None:
        self._lines.append(_joined(words))

    def write(self, path: Path | str, line: str) -> None:
        self._lines.append(f"printf '%s\\n' {quoted(line)} > {quoted(path)}")

    def copy_folder_if_there(self, source: Path, target: Path) -> None:
        self.command("mkdir", "-p", target)
        self._lines.append(f"[ ! -d {quoted(source)} ] || {_joined(['cp', '-RPp', f'{source}/.', target])}")

    def require(self, path: Path | str, message: str) -> None:
        self._lines.append(f"[ -e {quoted(path)} ] || {{ {_failure(message)}; }}")

    def fail(self, message: str) -> None:
        self._lines.append(_failure(message))

    def print_at_the_end(self, log: str) -> None:
        self._logs.append(f"[ ! -f {quoted(log)} ] || cat {quoted(log)}")

    def process(self, words: Sequence[str], cwd: Path | str, env: Mapping[str, str], timeout: float | None) -> None:
        """Starts a process with these variables added to the inherited ones, and with no input."""
        changed = {name: value for name, value in env.items() if value != INHERITED.get(name)}
        exports = [f"export {name}={quoted(value)}" for name, value in changed.items() if _NAME.fullmatch(name)]
        # A shell cannot set these.
        others = [f"{name}={value}" for name, value in changed.items() if not _NAME.fullmatch(name)]
        limit = ["timeout", "-k", "5", f"{timeout:g}"] if timeout else []
        start = _joined([*limit, *(["env", *others] if others else []), *words])
        self._lines += ["(", *(f"  {line}" for line in (f"cd {quoted(cwd)}", *exports, f"exec {start}"))]
        if not timeout:
            self._lines.append(") < /dev/null")
            return
        # `timeout` leaves the terminal's process group, and so would not get Ctrl-C.
        self._lines += [") < /dev/null &", "trap 'kill $!' INT TERM", "wait $! || {", "  ks_status=$?"]
        self._lines += [
            f"  [ $ks_status != 124 ] || echo 'no result within {timeout:g} s' >&2",
            "  exit $ks_status",
            "}",
        ]

    def __str__(self) -> str:
        body = "\n".join(self._lines)
        last = 'echo "The files are in $ks_dir" >&2' if self.keeps_its_folder else 'rm -rf "$ks_dir"'
        folder = [*_MAKE_FOLDER, f"trap {shlex.quote('; '.join([*self._logs, last]))} EXIT"]
        # In a subshell, so that pasting it into a terminal changes nothing there.
        return "\n".join(["(", "set -e", *(folder if '"$ks_dir"' in body else []), body, ")"])


def exit_code_wrapper(codes: Sequence[int]) -> list[str]:
    """The words before a command that make it exit with 0 for these codes, and for no others."""
    if [*codes] == [0]:
        return []
    return [
        "sh",
        "-c",
        f'"$@"; code=$?; case $code in {"|".join(map(str, codes))}) exit 0;; 0) exit 1;; esac; exit $code',
        "sh",
    ]


def quoted(word: str | Path) -> str:
    """The word for a shell, with an expansion for each placeholder."""
    pieces = _NOT_LITERAL.split(os.fsencode(word).decode(errors="surrogateescape"))
    return "".join(_expansion(p) if at % 2 else shlex.quote(p) for at, p in enumerate(pieces) if p) or "''"


def _expansion(piece: str) -> str:
    if piece == str(TEMPORARY):
        return '"$ks_dir"'
    if _PLACEHOLDER in piece:
        before, name, after = piece.split(_PLACEHOLDER)
        return f'"${{{name}:+{before}${name}{after}}}"'
    escapes = "".join(f"\\{byte:03o}" for byte in piece.encode(errors="surrogateescape"))
    return f"\"$(printf '{escapes}')\""


def _joined(words: Iterable[str | Path]) -> str:
    return " ".join(map(quoted, words))


def _failure(message: str) -> str:
    return f"printf '%s\\n' {quoted(message)} >&2; exit 1"
