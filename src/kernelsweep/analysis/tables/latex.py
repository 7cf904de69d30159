"""A `tabular` for a paper. It needs the package booktabs and nothing else."""

import re
import unicodedata
from itertools import groupby

from kernelsweep.analysis.tables.grid import Field, Grid

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau upsilon "
    "phi chi psi omega"
)
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_SYMBOLS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"},
    # After a line's end, these would be read as its options.
    **{"[": "{[}", "]": "{]}", "*": "{*}"},
    **{"µ": r"$\mu$", "×": r"$\times$", "−": "$-$", "≤": r"$\leq$", "≥": r"$\geq$", "…": r"\ldots{}"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "ł": r"\l{}", "–": "--", "—": "---", "°": r"$^\circ$"},
    **{"²": "$^2$", "³": "$^3$", "·": r"$\cdot$", "±": r"$\pm$", "→": r"$\rightarrow$"},
    **{"Ł": r"\L{}", "œ": r"\oe{}", "Œ": r"\OE{}", "Æ": r"\AE{}", "\u2018": "`", "\u2019": "'", "“": "``", "”": "''"},
    **{unicodedata.lookup(f"greek capital letter {n.replace('mb', 'm')}"): f"$\\{n}$" for n in _GREEK_CAPITALS.split()},
    **{chr(0x3B1 + n): f"$\\{name}$" for n, name in enumerate(_GREEK.split()) if name != "-"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
# pdflatex stops at a letter that its fonts lack, where XeTeX and LuaTeX can go on.
_FALLBACK = r"\providecommand{\kernelsweepletter}[2]{\ifx\Umathchar\undefined[U+#1]\else#2\fi}"


def as_latex(grid: Grid) -> str:
    rows = [_line([*map(_field, row)]) for row in grid.rows]
    body = [*rows[:-1], r"\midrule", rows[-1]] if grid.has_footer else rows
    lines = [
        rf"\begin{{tabular}}{{{''.join('r' if column.is_numeric else 'l' for column in grid.columns)}}}",
        r"\toprule",
        *(
            [_line([rf"\multicolumn{{{len(grid.columns)}}}{{l}}{{{_escaped(grid.title)}}}"]), r"\midrule"]
            * bool(grid.title)
        ),
        *_upper_tier(grid),
        _line([_escaped(column.title) for column in grid.columns]),
        r"\midrule",
        *body,
        r"\bottomrule",
        *(_line([rf"\multicolumn{{{len(grid.columns)}}}{{l}}{{\footnotesize {_escaped(n)}}}"]) for n in grid.notes),
        r"\end{tabular}",
    ]
    needs_fallback = any(r"\kernelsweepletter" in line for line in lines)
    return "\n".join([r"% Needs \usepackage{booktabs}", *[f"{_FALLBACK}%"] * needs_fallback, *lines]) + "\n"


def _upper_tier(grid: Grid) -> list[str]:
    headings, rules, first = [], [], 1
    for group, columns in groupby(column.group for column in grid.columns):
        span = len([*columns])
        headings.append(rf"\multicolumn{{{span}}}{{c}}{{{_escaped(group)}}}")
        rules += [rf"\cmidrule(lr){{{first}-{first + span - 1}}}"] * bool(group)
        first += span
    return [_line(headings), " ".join(rules)] if rules else []


def _line(texts: list[str]) -> str:
    # \toprule and its kin would take a leading parenthesis for an option too.
    return ("{}" if texts[0].startswith("(") else "") + " & ".join(texts) + r" \\"


def _field(field: Field) -> str:
    text = rf"\textbf{{{_escaped(field.text)}}}" if field.is_best else _escaped(field.text)
    return text + (rf" {{\scriptsize {field.interval}}}" if field.interval else "")


def _escaped(text: str) -> str:
    # Fonts join these pairs into dashes and quotation marks.
    letters = re.findall(r"(.)(?=(.?))", unicodedata.normalize("NFC", text))
    return "".join(_letter(letter) + "{}" * (letter == following in "-',") for letter, following in letters)


def _letter(letter: str) -> str:
    if letter in _SYMBOLS or letter.isascii():
        return _SYMBOLS.get(letter, letter)
    if (apart := re.fullmatch(r"([A-Za-z])(.)", unicodedata.normalize("NFD", letter))) and apart[2] in _ACCENTS:
        return f"\\{_ACCENTS[apart[2]]}{{{apart[1]}}}"
    return rf"\kernelsweepletter{{{ord(letter):04X}}}{{{letter}}}"
