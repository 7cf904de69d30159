"""Keeps text as text in a comment on GitHub.

There a backslash does not stop an @mention, a #reference or a link, so whatever could be markup goes into a code span.
"""

import re

_INVISIBLE = re.compile("[\\s\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]+")
# A word, between the punctuation that a sentence puts around it.
_WORD = re.compile(r"(\(?)(.+?)(\)?[.,;:]?)")
_PLAIN = re.compile(r"[^\W_]+(['.,/-][^\W_]+)*%?")
# GitHub links these to an issue, a web site and a commit.
_LINKED = re.compile(r"\bgh-\d|\bwww\.|\b(?=\d*[a-f])[0-9a-f]{7,}\b", re.IGNORECASE)


def code(text: str, limit: int = 300) -> str:
    """The text as a code span on one line, cut to `limit` characters."""
    line = _one_line(text, limit) or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " * (line[0] == "`" or line[-1] == "`")
    return f"{fence}{padding}{line}{padding}{fence}"


def prose(text: str, limit: int = 600) -> str:
    """Sentences on one line, with each word that is not plain as a code span. It must not start a line."""

    def shown(word: str) -> str:
        parts = _WORD.fullmatch(word)
        assert parts
        is_plain = _PLAIN.fullmatch(parts[2]) and not _LINKED.search(parts[2])
        return word if is_plain else f"{parts[1]}{code(parts[2], limit)}{parts[3]}"

    return " ".join(map(shown, _one_line(text, limit).split()))


def _one_line(text: str, limit: int) -> str:
    line = _INVISIBLE.sub(" ", text).strip()
    # Names that differ often do so at their end.
    return line if len(line) <= limit else f"{line[: limit * 2 // 3]}…{line[-(limit // 3 - 1) :]}"
