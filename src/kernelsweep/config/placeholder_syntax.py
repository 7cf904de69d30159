"""Parses and fills in commands and strings that have {placeholders}.

A command is split into words first, so that a value stays one word.
"""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from kernelsweep.config.shell_scripts import Origin, fill_script, has_special_characters, script_positions
from kernelsweep.model.axis_values import Value, as_text
from kernelsweep.model.path_placeholders import join_for_shell

_TOKEN = re.compile(r"\{\{|\}\}|\{([^{}]*)\}|\{")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")
_ODD_SPACE = re.compile(r"[^\S \t\r\n]")
_SHELL_OPERATORS = frozenset({"&&", "||", "|", ";", "&", "<", ">", ">>", "2>", "2>&1"})
# A redirection, pipe, variable or home folder at the start; a separator at the end; or a redirection without spaces.
# gemm<float>, --where=n<8 and -rpath,$ORIGIN are ordinary arguments.
_FOR_A_SHELL = re.compile(r"(?:[0-9&]?[<>]|[|&`]|\$[\w({]|~/).*|.*(?:[;&|]|&&.*)|[^-<>=][^<>=]*(?:<|>>?)[^<>=]+")


def fill_command(
    command: str,
    values: Mapping[str, Value],
    origin_of: Callable[[str], Origin] = lambda _: Origin.OUTPUT,
    prefix: Sequence[str] = (),
) -> tuple[str, ...]:
    """Splits a command into words, and fills in their placeholders.

    `prefix` is the words that will come before it. Raises UnsafeShellValue for a value that a shell would run.
    """
    words: list[str] = []
    templates: dict[int, tuple[str, ...]] = {}
    for word in split_words(command):
        parts = _parts(word)
        stands_alone = len(parts) == 3 and not parts[0] and not parts[2]
        if stands_alone and isinstance(items := values[parts[1]], list):
            words += map(as_text, items)
        else:
            templates[len(words)] = parts
            words.append(fill_text(word, values))
    for at in (position - len(prefix) for position in script_positions([*prefix, *words])):
        texts = {name: _in_one_word(values[name]) for name in templates.get(at, ())[1::2]}
        if any(map(has_special_characters, texts.values())):
            words[at] = fill_script(templates[at], texts, origin_of)
    return tuple(words)


def fill_text(text: str, values: Mapping[str, Value]) -> str:
    """Fills in a string's placeholders. Raises KeyError with the name of one that has no value."""
    parts = list(_parts(text))
    for index in range(1, len(parts), 2):
        parts[index] = _in_one_word(values[parts[index]])
    return "".join(parts)


def validate_command(command: str) -> str:
    words = split_words(command)
    if not words:
        raise ValueError("the command is empty.")
    for word in words:
        names_in(word)
    for word in _QUOTED.sub("quoted", command).split():
        if word in _SHELL_OPERATORS:
            raise ValueError(
                f"no shell runs, so '{word}' would reach the program as an argument. "
                "Use a script, `sh -c '...'`, or for a build a list of commands. If it is an argument, quote it."
            )
    return command


def word_for_a_shell(command: str) -> str | None:
    """The first word whose unquoted part a shell would have acted on, such as <in.txt, or None."""
    masked = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), command)
    words = (word for word in re.finditer(r"\S+", masked) if _FOR_A_SHELL.fullmatch(word[0]))
    return next((command[slice(*word.span())] for word in words), None)


@cache
def split_words(command: str) -> tuple[str, ...]:
    # A no-break space from a web page would join two flags into one that a compiler may well accept.
    if odd_space := _ODD_SPACE.search(_QUOTED.sub("", command)):
        raise ValueError(f"U+{ord(odd_space[0]):04X} looks like a space but does not split words. Retype or quote it.")
    try:
        return tuple(shlex.split(command))
    except ValueError as error:
        raise ValueError(f"cannot be split into words ({error}). Balance its quotes.") from None


def names_in(text: str) -> tuple[str, ...]:
    return _parts(text)[1::2]


@cache
def names_in_command(command: str) -> frozenset[str]:
    return frozenset(name for word in split_words(command) for name in names_in(word))


@cache
def _parts(text: str) -> tuple[str, ...]:
    """Splits a template into literal text, at even positions, and the placeholder names between."""
    parts, position = [""], 0
    for token in _TOKEN.finditer(text):
        parts[-1] += text[position : token.start()]
        position = token.end()
        if token[0] == "{":
            hint = "Write '{{' for a literal brace, and put quotes around a placeholder whose name has a space."
            raise ValueError(f"'{text}' has a '{{' that is never closed. {hint}")
        if token[1] is None:
            parts[-1] += token[0][0]
        else:
            parts += [token[1], ""]
    parts[-1] += text[position:]
    return tuple(parts)


def _in_one_word(value: Value) -> str:
    return join_for_shell([*map(as_text, value)]) if isinstance(value, list) else as_text(value)
