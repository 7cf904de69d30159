"""A table for a pull request."""

import re

from kernelsweep.analysis.tables.grid import Column, Field, Grid

# An underscore between letters, and a bracket without a link, are plain already.
_SPECIAL = re.compile(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|(?<=\w):(?=\w+:)")
_STARTS_A_BLOCK = re.compile(r"^(\d*)([#+=.)-])")


def as_markdown(grid: Grid) -> str:
    has_one_group = len({column.group for column in grid.columns} - {""}) == 1
    is_caption = has_one_group and sum(bool(column.group) for column in grid.columns) > 1
    cells = [[_heading(column, is_caption), *map(_field, column.fields)] for column in grid.columns]
    widths = [max(3, *map(len, own)) for own in cells]
    padded = []
    for column, (heading, *fields), width in zip(grid.columns, cells, widths, strict=True):
        rule = "-" * (width - 1) + (":" if column.is_numeric else "-")
        padded.append(
            [text.rjust(width) if column.is_numeric else text.ljust(width) for text in (heading, rule, *fields)]
        )
    table = "\n".join(f"| {' | '.join(row)} |" for row in zip(*padded, strict=True))
    caption = ": ".join(filter(None, (grid.title, grid.columns[-1].group * is_caption)))
    return "\n\n".join(filter(None, (_paragraph(caption), table, _paragraph(" ".join(grid.notes))))) + "\n"


def _heading(column: Column, is_without_group: bool) -> str:
    return _escaped(": ".join(filter(None, (column.group * (not is_without_group), column.title))))


def _field(field: Field) -> str:
    return f"{'**' * field.is_best}{_escaped(field.text)}{'**' * field.is_best} {field.interval}".rstrip()


def _paragraph(text: str) -> str:
    return _STARTS_A_BLOCK.sub(r"\1\\\2", _escaped(text.strip()))


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)
