"""Refuses a pattern's match that holds only part of a printed time.

`[0-9.]+` takes the 05 of 1.5e-05, the 3.456 of 2m3.456s, and either half of 22,112. That must not pass for the time.
"""

import re
from collections.abc import Sequence
from typing import NoReturn

from kernelsweep.errors import UnusableOutput
from kernelsweep.readers.printed_numbers import ANY_UNIT, SECOND, THOUSANDS_MARKS, scale_of

Match = re.Match[str]

_NEARBY = 40
_LINE_REACH = 1000

_AFTER_COMMA = re.compile(r"[0-9]+|[0-9]{3}\.[0-9]*")
_BEFORE_COMMA = re.compile(r"[0-9]+|[0-9]{1,3}(\.[0-9]{3})+")
_CUT_OFF_BEFORE = re.compile(r"(?:[0-9]\.?|[0-9][eE][-+]?|\.[0-9]+[dD][-+]?|10\^-?|(?:^|[\s=:(])[-.\u2212])\Z")
_CUT_OFF_AFTER = re.compile(r"\.?[0-9]|\.?[eEdD][-+]?[0-9]| ?[x*\u00d7] ?10\^|[kKMG]\b")

_LAST_GROUP = re.compile(r"[0-9]{3}(?![0-9])")
_MARK_BEFORE = re.compile(rf"(?<![^\W_])[0-9]{{1,3}}[{THOUSANDS_MARKS}]\Z")
_MARK_AFTER = re.compile(rf"[{THOUSANDS_MARKS}][0-9]{{3}}(?![0-9])")
_GROUP_BEFORE = re.compile(r"(?<![\w.,/-])(?<![0-9]:)(?:[1-9][0-9]{0,2}|(?<=[0-9] )[0-9]{3}) \Z")
_GROUP_AFTER = re.compile(r" [0-9]{3}(?![0-9])")

_MINUTES_BEFORE = re.compile(r"(?<![\w.])(?:[0-9]+ ?(?:h|hours?|m|mins?|minutes?),? ?)+\Z")
_CLOCK_BEFORE = re.compile(r"(?<![\w.])(?:[0-9]{1,2}:)+\Z")
_MINUTES_AFTER = re.compile(r"[hm] ?[0-9]| ?(?:mins?|minutes?|hours?)\b|:[0-5][0-9](?![0-9])")
_UNIT_AFTER = re.compile(rf" ?({ANY_UNIT})(?![\w=:/-])")


def require_whole_times(matches: Sequence[Match], unit: str | None) -> None:
    """Raises unless each match has the whole of its number, in the unit that is printed. `unit` is the config's."""
    spaces_divide_columns = any(map(_rules_out_spaced_thousands, matches))
    for match in matches:
        own_unit = match.groupdict().get("unit")
        if remedy := _remedy(match, scale_of(own_unit or unit) == SECOND):
            _refuse(match, "is", remedy)
        if not spaces_divide_columns and _may_have_spaced_thousands(match):
            remedy = "For thousands, put the space in the group. For columns, match the other number with [0-9]+"
            _refuse(match, "may be", remedy)
        printed = not own_unit and _UNIT_AFTER.match(match.string, match.end("value"))
        if printed and scale_of(printed[1]) != scale_of(unit):
            raise UnusableOutput(
                f"timing.unit is {unit}, but the output has '{match['value']}{printed[0]}'. "
                r"Read the unit too, with (?P<unit>\w+)"
            )


def _remedy(match: Match, is_in_seconds: bool) -> str | None:
    """How to match all of the number, or None if the value is all of it."""
    text, value, (start, end) = match.string, match["value"], match.span("value")
    before = _before(match)
    # A comma that the pattern itself matches divides columns.
    spelled = range(*match.span()) if "," in match.re.pattern else range(0)
    is_tail = start - 1 not in spelled and re.search(r"[0-9],\Z", before) and _AFTER_COMMA.fullmatch(value)
    is_head = end not in spelled and _BEFORE_COMMA.fullmatch(value) and re.fullmatch(",[0-9]", text[end : end + 2])
    if is_tail or is_head:
        return (
            "Put the comma in the pattern: inside the group for thousands, or beside it for columns. "
            "For a decimal comma, set LC_ALL=C in env"
        )
    if is_in_seconds and _leaves_out_minutes(match):
        return r"Let the value group match the minutes too, such as (?P<value>\S+)"
    is_last_group = _MARK_BEFORE.search(before) and _LAST_GROUP.match(value) and not _is_in_the_case(match, start - 2)
    if is_last_group or _MARK_AFTER.match(text, end):
        return "Let the value group match the thousands separators too"
    if _CUT_OFF_BEFORE.search(before) or _CUT_OFF_AFTER.match(text, end):
        return r"Let the value group match all of it, such as (?P<value>\S+)"
    return None


def _leaves_out_minutes(match: Match) -> bool:
    value, before = match["value"], _before(match)
    is_on_a_clock = re.match(r"[0-5][0-9](?![0-9])", value)
    larger = _MINUTES_BEFORE.search(before) or (is_on_a_clock and _CLOCK_BEFORE.search(before))
    # The seconds of 0m3.456s are all of it.
    if larger and re.search("[1-9]", larger[0]) and not _is_in_the_case(match, match.start("value") - len(larger[0])):
        return True
    return bool(_MINUTES_AFTER.match(match.string, match.end("value")))


def _may_have_spaced_thousands(match: Match) -> bool:
    """Whether the number beside the value could belong to it. One that the pattern needs is a column of its own."""
    value, (start, end) = match["value"], match.span("value")
    preceding = _LAST_GROUP.match(value) and _GROUP_BEFORE.search(_before(match))
    if preceding and _matches_without(match, start - len(preceding[0]), start):
        return True
    following = re.fullmatch("[0-9]{1,3}", value) and _GROUP_AFTER.match(match.string, end)
    return bool(following and _matches_without(match, *following.span()))


def _rules_out_spaced_thousands(match: Match) -> bool:
    """Whether the match shows that this program does not put spaces into numbers, as 1024.5 and `512 48` do."""
    value = match["value"]
    follows_a_number = re.search(r"[0-9] \Z", _before(match)) and not _LAST_GROUP.match(value)
    return bool(re.match("[0-9]{4}", value) or (follows_a_number and " " not in value))


def _matches_without(match: Match, start: int, end: int) -> bool:
    """Whether the pattern finds the same value once this part of the text is removed."""
    text, first, last = match.string, min(start, match.start()), max(end, match.end())
    head = text[max(0, first - _LINE_REACH) : first].rpartition("\n")[2] + text[first:start]
    tail = text[end:last] + "".join(text[last : last + _LINE_REACH].partition("\n")[:2])
    at = len(head) + match.start("value") - (end if end <= match.start("value") else start)
    return any(each.start("value") == at for each in match.re.finditer(head + tail))


def _is_in_the_case(match: Match, position: int) -> bool:
    return "case" in match.re.groupindex and position in range(*match.span("case"))


def _before(match: Match) -> str:
    return match.string[max(0, match.start("value") - _NEARBY) : match.start("value")]


def _refuse(match: Match, verb: str, remedy: str) -> NoReturn:
    end = match.end("value")
    around = _before(match)[-16:].rpartition("\n")[2] + match["value"] + match.string[end : end + 12].partition("\n")[0]
    raise UnusableOutput(
        f"the pattern took '{match['value']}', which {verb} only part of a number in {around.strip()!r}. {remedy}"
    )
