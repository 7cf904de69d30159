"""Fills values into the script of `sh -c`, so that none of them runs as code unless it was meant to.

It finds which words of a command are shell scripts, and tracks each script's quoting to tell how the shell would read a
value at that point.
"""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum, auto

from kernelsweep.errors import KernelsweepError
from kernelsweep.model.path_placeholders import fill_marks, split_at_marks

_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "mksh", "ash", "rbash"})
# These programs pass the word after -c to a shell.
_SHELL_LAUNCHERS = frozenset({"su", "runuser", "flock"})
_SCRIPT_RUNNERS = _SHELLS | _SHELL_LAUNCHERS
# Within a script, these commands have their arguments parsed as a script again.
_EVAL_COMMANDS = frozenset({"eval", "trap", "ssh", "watch"})
_BEFORE_A_COMMAND = re.compile(r"if|then|elif|else|while|until|do|time|exec|!|\{|\w+=.*", re.DOTALL)
_ASSIGNMENT = re.compile(r"\w+=")
_AFTER_A_DOLLAR = re.compile(r"[\w@*#?$!\[-]")

_SYNTAX = re.compile(r"""[$`"'\\;&|<>()\n]|(?<!\S)#""")
_NOT_ONE_WORD = re.compile(r"[ \t*?\[{]|^~")
_SUBSTITUTION = re.compile(r"\$\(|`")
_OPERATOR = re.compile(r"\s*(&&|\|\||[|;&]|[0-9]?[<>])")
_WORD_END = re.compile(r"[\s;&|)`<>]|$")
_PASS_AS_ARGUMENT_HINT = """Pass it after the script instead: sh -c '... "$1"' sh {%s}."""


class Origin(Enum):
    """Where a value comes from, which decides how shell syntax in it is treated."""

    # A variable or flags, which may well be meant as part of the script. Only a further command in it is suspect.
    SETTING = auto()
    # An axis value or a name in the config. Its syntax is refused, since quoting would silently change what runs.
    LABEL = auto()
    # What a hook printed. Its syntax is quoted.
    OUTPUT = auto()
    # A file's name, or a part of it. It is always one word of text.
    FILE = auto()
    # Files' names, which are already quoted as separate words.
    FILES = auto()


class UnsafeShellValue(KernelsweepError):
    """Raised when a value cannot be put into a script without the shell taking it for code."""

    def __init__(self, name: str, value: str) -> None:
        super().__init__(
            f"the shell would take {{{name}}}, which is {value!r}, for code. {_PASS_AS_ARGUMENT_HINT % name} "
            "If it is meant as code, write it into the script."
        )


def fill_script(parts: Sequence[str], texts: Mapping[str, str], origin_of: Callable[[str], Origin]) -> str:
    """Fills values into a script, and quotes or rejects those that the shell would misread.

    `parts` has literal text at even positions, and between them the names of `texts`.
    """
    lexer, filled = ShellLexer(), [*parts]
    for at in range(1, len(parts), 2):
        lexer.read(parts[at - 1])
        name = parts[at]
        if "\0" in texts[name]:
            # A path, which `fill_paths` quotes once it is known.
            filled[at] = texts[name]
            lexer.read("/")
        else:
            # An empty part between two placeholders does not end a word.
            following = parts[at + 1] or "x" * (at + 2 < len(parts))
            filled[at] = _insert_value(name, texts[name], origin_of(name), lexer, following)
    return "".join(filled)


def fill_paths(words: Sequence[str], paths: Mapping[str, str]) -> list[str]:
    """Replaces the marks in a command with real paths. In a script the paths are quoted, which does not affect keys."""
    scripts = {*script_positions(words)}
    return [(_with_paths if at in scripts else fill_marks)(word, paths) for at, word in enumerate(words)]


def has_special_characters(text: str) -> bool:
    """Whether a value has characters that are special to a shell. If not, it is plain text anywhere in a script."""
    return bool(_SYNTAX.search(text) or _NOT_ONE_WORD.search(text))


def script_positions(words: Sequence[str]) -> Iterator[int]:
    """The indices of the words that a shell will run as scripts.

    The shell may be anywhere in the command, as after `env` or `taskset`.
    """
    for at, word in enumerate(words):
        if (program := word.rpartition("/")[2]) in _SCRIPT_RUNNERS:
            find = _script_of_a_shell if program in _SHELLS else _word_after_c
            if (offset := find(words[at + 1 :])) is not None:
                yield at + 1 + offset


class Role(Enum):
    """What a character means to a shell."""

    TEXT = auto()
    # A quote, a variable or a redirection.
    SYNTAX = auto()
    # It starts another command.
    COMMAND = auto()


@dataclass
class _Command:
    """The simple command that is being parsed."""

    words: list[str] = field(default_factory=list)
    word: str = ""

    @property
    def lacks_its_program(self) -> bool:
        return all(map(_BEFORE_A_COMMAND.fullmatch, self.words))

    @property
    def is_reparsed(self) -> bool:
        is_a_script = len(self.words) in script_positions([*self.words, "script"])
        return is_a_script or not _EVAL_COMMANDS.isdisjoint(self.words)


class ShellLexer:
    """An incremental lexer that tracks the open quotes and brackets of a POSIX shell script."""

    def __init__(self) -> None:
        # What opened each part that has not been closed yet. The script itself counts as a bracket.
        self._open = ["("]
        self._commands = [_Command()]
        self._previous = ""
        self._has_unknown_syntax = False

    @property
    def nesting(self) -> tuple[str, ...]:
        return tuple(self._open)

    @property
    def pending(self) -> str:
        """A trailing backslash or dollar sign, which acts on whatever follows; otherwise empty."""
        return self._previous if self._previous in ("\\", "$") and self._open[-1] not in ("'", "#") else ""

    @property
    def is_reparsed(self) -> bool:
        return any(command.is_reparsed for command in self._commands)

    @property
    def is_understood(self) -> bool:
        """Whether the lexer knows the rules that apply here.

        It does not in a here-document or between backticks, for example.
        """
        return not (self._has_unknown_syntax or self.pending or self.is_reparsed or {"`", "${", "#"} & {*self._open})

    @property
    def quote(self) -> str | None:
        """The open quote, or "" for none. None where quoting would not keep a value text."""
        if not self.is_understood or "((" in self._open:
            return None
        return self._open[-1].strip("(")

    @property
    def expects_a_command(self) -> bool:
        command = self._commands[-1]
        return (
            self._open[-1] in ("(", "`")
            and not (self._has_unknown_syntax or command.word)
            and command.lacks_its_program
        )

    def read(self, text: str) -> set[Role]:
        """Advances past the text, and returns the roles of its characters."""
        return {*map(self._read, text)}

    def _read(self, character: str) -> Role:
        pending, previous, self._previous = self.pending, self._previous, character
        inside = self._open[-1]
        if pending == "\\":
            self._previous = ""
            self._commands[-1].word += character.strip("\n")
            return Role.TEXT if inside == '"' and character not in '$`"\\\n' else Role.SYNTAX
        if pending == "$" and (role := self._after_a_dollar(character)):
            return role
        if inside in ("'", '"', "`", "${", "((") and character == {"${": "}", "((": ")"}.get(inside, inside):
            self._close()
            return Role.TEXT if inside == "((" else Role.SYNTAX
        if inside == "#" and character == "\n":
            self._open.pop()
        elif inside == "#":
            return Role.TEXT
        elif inside != "'" and character == "`":
            self._enter("`")
            return Role.COMMAND
        elif inside not in ("'", '"') and character in "'\"":
            # A backtick ends its command even between quotes.
            self._open += [character] * (inside != "`")
            return Role.SYNTAX
        elif inside == "((" and character == "(":
            self._open.append("((")
        if self._open[-1] in ("(", "`"):
            return self._unquoted(character, previous)
        self._commands[-1].word += character
        return Role.TEXT

    def _after_a_dollar(self, character: str) -> Role | None:
        if character == "(":
            self._enter("(")
            return Role.COMMAND
        if character == "{":
            self._open.append("${")
            return Role.SYNTAX
        # In bash, a backslash can escape the end of $'...'.
        self._has_unknown_syntax |= character == "'" and self._open[-1] != '"'
        if _AFTER_A_DOLLAR.match(character):
            self._previous = ""
            return Role.SYNTAX
        return None

    def _unquoted(self, character: str, previous: str) -> Role:
        command = self._commands[-1]
        if character in " \t":
            ends_an_assignment = command.lacks_its_program and _ASSIGNMENT.match(command.word)
            # The patterns of `case` close brackets that were never opened.
            self._has_unknown_syntax |= command.word == "case" and len(self._open) > 1
            command.words, command.word = [*command.words, *filter(None, [command.word])], ""
            return Role.SYNTAX if ends_an_assignment else Role.TEXT
        if character in "<>" or (character in "&|" and previous in ("<", ">")):
            self._has_unknown_syntax |= previous + character == "<<"
            command.word += character
            return Role.SYNTAX
        if character == "#" and not command.word:
            self._open.append("#")
            return Role.SYNTAX
        if character not in ";&|\n()":
            command.word += character
            return Role.TEXT
        if character == "(":
            self._enter("((" if previous == "(" else "(")
        elif character == ")" and self._open[1:] and self._open[-1] == "(":
            self._close()
        else:
            self._commands[-1] = _Command()
        return Role.COMMAND

    def _enter(self, opening: str) -> None:
        self._open.append(opening)
        if opening != "((":
            self._commands[-1].word += "$"
            self._commands.append(_Command())

    def _close(self) -> None:
        if self._open.pop() in ("(", "`"):
            self._commands.pop()


def _script_of_a_shell(arguments: Sequence[str]) -> int | None:
    """The index of the script among a shell's arguments: the first that is not an option, if -c is given."""
    at, has_c = 0, False
    while at < len(arguments) and re.fullmatch(r"[-+][\w-]*", option := arguments[at]):
        letters = "" if option.startswith("--") else option
        has_c |= "c" in letters
        at += 1 + letters.lower().count("o") + (option in ("--rcfile", "--init-file"))
    return at if has_c and at < len(arguments) else None


def _word_after_c(arguments: Sequence[str]) -> int | None:
    for at, word in enumerate(arguments[:-1]):
        if word in ("-c", "--command"):
            return at + 1
        # In `flock FILE PROGRAM -c`, the option is the program's.
        if sum(not (each.startswith("-") or each.isdigit()) for each in arguments[: at + 1]) > 1:
            break
    return None


def _with_paths(script: str, paths: Mapping[str, str]) -> str:
    lexer, pieces = ShellLexer(), split_at_marks(script)
    for at in range(1, len(pieces), 2):
        lexer.read(pieces[at - 1])
        is_list = pieces[at] not in paths
        name = "sources" if is_list else pieces[at].strip("\0").replace("dataset", "dataset.path")
        origin = Origin.FILES if is_list else Origin.FILE
        pieces[at] = _insert_value(name, fill_marks(pieces[at], paths), origin, lexer, "")
    return "".join(pieces)


def _insert_value(name: str, value: str, origin: Origin, lexer: ShellLexer, following: str) -> str:
    """The value, quoted as the lexer's position requires. The lexer is advanced past it."""
    quote = lexer.quote
    if origin in (Origin.FILE, Origin.FILES):
        if quote is None and any(map(_SYNTAX.search, shlex.split(value) if origin is Origin.FILES else [value])):
            raise UnsafeShellValue(name, value)
        is_ready = quote is None or not has_special_characters(value) or (origin is Origin.FILES and not quote)
        value = value if is_ready else _quoted(value, quote or "")
    elif has_special_characters(value) and not _is_safe_unquoted(value, origin, deepcopy(lexer), following):
        if origin is not Origin.OUTPUT or quote is None:
            raise UnsafeShellValue(name, value)
        value = _quoted(value, quote)
    lexer.read(value)
    return value


def _is_safe_unquoted(value: str, origin: Origin, lexer: ShellLexer, following: str) -> bool:
    """Whether the value needs no quoting: it either stays text or is plainly meant as part of the script."""
    is_setting = origin is Origin.SETTING
    if lexer.expects_a_command and (is_setting or _WORD_END.match(following)):
        return True
    if is_setting and (lexer.is_reparsed or (lexer.quote == "" and _OPERATOR.match(value))):
        return True
    if not lexer.is_understood:
        return not (_SUBSTITUTION if is_setting else _SYNTAX).search(value)
    nesting, roles = lexer.nesting, lexer.read(value)
    is_left_open = lexer.nesting != nesting or lexer.pending == "\\"
    is_left_open |= lexer.pending == "$" and following[:1] not in ("", " ", '"')
    return not is_left_open and Role.COMMAND not in roles and (is_setting or Role.SYNTAX not in roles)


def _quoted(value: str, quote: str) -> str:
    if quote == '"':
        return re.sub(r'[$`"\\]', r"\\\g<0>", value)
    return value.replace("'", "'\\''") if quote else shlex.quote(value)
