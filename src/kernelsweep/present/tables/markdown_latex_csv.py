"""Writes a table of the config as Markdown, LaTeX and CSV files."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from kernelsweep.present.spreadsheets import as_csv
from kernelsweep.present.tables.pivot import Column, Field, Grid, Pivot, Value, grid_of
from kernelsweep.present.views.aggregation import Key
from kernelsweep.present.views.load_results import Study
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau upsilon "
    "phi chi psi omega"
)
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_LATEX_SYMBOLS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"},
    # After the \\ that ends a row, these would be read as its options.
    **{"[": "{[}", "]": "{]}", "*": "{*}"},
    **{"µ": r"$\mu$", "×": r"$\times$", "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$", "…": r"\ldots{}"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "–": "--", "—": "---", "°": r"$^\circ$"},
    **{"²": "$^2$", "³": "$^3$", "·": r"$\cdot$", "±": r"$\pm$", "→": r"$\rightarrow$"},
    **{"Ł": r"\L{}", "œ": r"\oe{}", "Œ": r"\OE{}", "Æ": r"\AE{}", "\u2018": "`", "\u2019": "'", "“": "``", "”": "''"},
    **{unicodedata.lookup(f"greek capital letter {n.replace('mb', 'm')}"): f"$\\{n}$" for n in _GREEK_CAPITALS.split()},
    **{chr(0x3B1 + n): f"$\\{name}$" for n, name in enumerate(_GREEK.split()) if name != "-"},
}
_LATEX_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
# pdflatex stops at a letter that its fonts lack, where XeTeX and LuaTeX can go on.
_LATEX_FALLBACK = r"\providecommand{\kernelsweepletter}[2]{\ifx\Umathchar\undefined[U+#1]\else#2\fi}"

# An underscore between letters, and a bracket without a link, need no escaping.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*|<>&$~]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|(?<=\w):(?=\w+:)")
_MARKDOWN_BLOCK_START = re.compile(r"^(\d*)([#+=.)-])")


def write_table(study: Study, name: str) -> Path:
    """Writes the table's three files, and returns the path of the Markdown one."""
    markdown, latex, csv = layout.table_files(name, study.results)
    grid = grid_of(pivot := Pivot(study, name))
    write_atomically(markdown, as_markdown(grid).encode(errors="replace"))
    write_atomically(latex, as_latex(grid).encode(errors="replace"))
    write_atomically(csv, as_csv(zip(*_csv_columns(pivot), strict=True)))
    return markdown


def as_markdown(grid: Grid) -> str:
    """The table as Markdown, such as for a pull request."""
    has_one_group = len({column.group for column in grid.columns} - {""}) == 1
    is_caption = has_one_group and sum(bool(column.group) for column in grid.columns) > 1
    cells = [[_markdown_heading(column, is_caption), *map(_markdown_field, column.fields)] for column in grid.columns]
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


def _markdown_heading(column: Column, is_without_group: bool) -> str:
    return _markdown_escaped(": ".join(filter(None, (column.group * (not is_without_group), column.title))))


def _markdown_field(field: Field) -> str:
    return f"{'**' * field.is_best}{_markdown_escaped(field.text)}{'**' * field.is_best} {field.interval}".rstrip()


def _paragraph(text: str) -> str:
    return _MARKDOWN_BLOCK_START.sub(r"\1\\\2", _markdown_escaped(text.strip()))


def _markdown_escaped(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", text)


def as_latex(grid: Grid) -> str:
    """The table as a `tabular` for a paper. It needs the package booktabs and nothing else."""
    rows = [_latex_row([*map(_latex_field, row)]) for row in grid.rows]
    body = [*rows[:-1], r"\midrule", rows[-1]] if grid.has_footer else rows
    lines = [
        rf"\begin{{tabular}}{{{''.join('r' if column.is_numeric else 'l' for column in grid.columns)}}}",
        r"\toprule",
        *(
            [_latex_row([rf"\multicolumn{{{len(grid.columns)}}}{{l}}{{{_latex_escaped(grid.title)}}}"]), r"\midrule"]
            * bool(grid.title)
        ),
        *_latex_group_headings(grid),
        _latex_row([_latex_escaped(column.title) for column in grid.columns]),
        r"\midrule",
        *body,
        r"\bottomrule",
        *(
            _latex_row([rf"\multicolumn{{{len(grid.columns)}}}{{l}}{{\footnotesize {_latex_escaped(n)}}}"])
            for n in grid.notes
        ),
        r"\end{tabular}",
    ]
    needs_fallback = any(r"\kernelsweepletter" in line for line in lines)
    return "\n".join([r"% Needs \usepackage{booktabs}", *[f"{_LATEX_FALLBACK}%"] * needs_fallback, *lines]) + "\n"


def _latex_group_headings(grid: Grid) -> list[str]:
    headings, rules, first = [], [], 1
    for group, columns in groupby(column.group for column in grid.columns):
        span = len([*columns])
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex_escaped(group)}}}")
        rules += [rf"\cmidrule(lr){{{first}-{first + span - 1}}}"] * bool(group)
        first += span
    return [_latex_row(headings), " ".join(rules)] if rules else []


def _latex_row(texts: list[str]) -> str:
    # \toprule and the other rules would take a leading parenthesis for an option too.
    return ("{}" if texts[0].startswith("(") else "") + " & ".join(texts) + r" \\"


def _latex_field(field: Field) -> str:
    text = rf"\textbf{{{_latex_escaped(field.text)}}}" if field.is_best else _latex_escaped(field.text)
    return text + (rf" {{\scriptsize {field.interval}}}" if field.interval else "")


def _latex_escaped(text: str) -> str:
    # Fonts join these pairs into dashes and quotation marks.
    letters = re.findall(r"(.)(?=(.?))", unicodedata.normalize("NFC", text))
    return "".join(_latex_character(letter) + "{}" * (letter == following in "-',") for letter, following in letters)


def _latex_character(letter: str) -> str:
    if letter in _LATEX_SYMBOLS or letter.isascii():
        return _LATEX_SYMBOLS.get(letter, letter)
    decomposed = re.fullmatch(r"([A-Za-z])(.)", unicodedata.normalize("NFD", letter))
    if decomposed and decomposed[2] in _LATEX_ACCENTS:
        return f"\\{_LATEX_ACCENTS[decomposed[2]]}{{{decomposed[1]}}}"
    return rf"\kernelsweepletter{{{ord(letter):04X}}}{{{letter}}}"


def _csv_columns(pivot: Pivot) -> Iterator[list[Any]]:
    """Yields each CSV column, heading first, with every digit and in the summary's units."""
    mean = next((measure.mean_name for measure in pivot.measures), "all")
    for n, name in enumerate(pivot.rows):
        yield [name, *(pivot.naming.stored(name, key[n]) if key else mean for key in pivot.row_keys)]
    for key in pivot.column_keys:
        chosen = (f"{name}={pivot.naming.written(name, v)}" for name, v in zip(pivot.table.columns, key, strict=True))
        suffix = f" [{', '.join(chosen)}]" if key else ""
        for value in pivot.values:
            for ending, fields in _csv_fields(pivot, value, key).items():
                yield [f"{value.reference}{ending}{suffix}", *fields]


def _csv_fields(pivot: Pivot, value: Value, key: Key) -> dict[str, list[Any]]:
    """The CSV columns of one value under one column key, by the suffix of their heading."""
    if not value.measure:
        return {"": [value.texts.get((row, key)) for row in pivot.row_keys]}
    marks = [value.marks.get((row, key)) for row in pivot.row_keys]
    fields: dict[str, list[Any]] = {"": [mark and mark.value for mark in marks]}
    if any(mark.interval for mark in value.marks.values()):
        fields |= {end: [m and m.interval and m.interval[n] for m in marks] for n, end in enumerate(("_low", "_high"))}
    if value.best:
        fields["_best"] = [mark and mark in value.best for mark in marks]
    if any(mark.gap for mark in value.marks.values()):
        fields["_status"] = [mark and (mark.gap or "ok") for mark in marks]
    return fields
