import html
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from drawings import GALLERY, NAMES, assert_equal, geomean, read, tabulate
from kernelsweep.present.views.aggregation import Mark
from kernelsweep.present.views.units import ratio_texts, rounded

SPEEDUPS = {"rows": "dataset", "columns": "kernel", "values": ["time_ns", "speedup"], "filter": {"k": 128}}


def rendered(markdown):
    """The rows of cells that a reader sees, with what is bold between stars."""
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    rows = [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row) for row in re.findall(r"<tr>(.*?)</tr>", page, re.DOTALL)]
    assert not re.search(r"<(?!/?(strong|t[a-z]+|p)\b)", page)
    return [[html.unescape(re.sub(r"</?strong>", "**", cell)) for cell in row] for row in rows]


def test_a_pivot_has_the_summarys_values_and_a_row_of_geomeans(tmp_path):
    made, cells = tabulate(GALLERY, tmp_path, **SPEEDUPS, geomean=True), read(GALLERY, k=128)
    table = made.csv.set_index("dataset")
    for (kernel, own), column in ((group, c) for group in cells.groupby("kernel") for c in ("time_ns", "speedup_low")):
        expected = own.set_index("dataset")[column]
        expected["geomean"] = geomean(expected)
        assert_equal(table[f"{column} [kernel={kernel}]"], expected)
    heading, uniform, *_ = rendered(made.markdown)
    fastest = read(GALLERY, k=128, dataset="uniform", kernel="vectorised").iloc[0]
    assert heading[-2:] == ["vectorised: Time (µs)", "vectorised: Speedup (×)"]
    assert uniform[-2] == f"**{fastest.time_ns / 1000:.2f}**"
    value, low, high = map(float, re.fullmatch(r"\*\*(\S+)\*\* \[(\S+), (\S+)\]", uniform[-1]).groups())
    assert low <= fastest.speedup_low < low + 0.01
    assert (value, high - 0.01 < fastest.speedup_high <= high) == (round(fastest.speedup, 2), True)


def test_the_best_is_marked_only_where_the_verdicts_support_it(troubled, tmp_path):
    def bold(**keys):
        made = tabulate(troubled, tmp_path, experiment="race", rows="n", columns="kernel", values="time_ns", **keys)
        heading, *rows = rendered(made.markdown)
        assert made.latex.count(r"\textbf") == made.markdown.count("**") // 2
        return [[kernel.split()[-1] for kernel, text in zip(heading, row, strict=True) if "**" in text] for row in rows]

    # At 1 two kernels tie, and at 4 there is no baseline and so no verdict. No kernel wins every cell of the mean.
    assert bold(geomean=True) == [[], ["near"], ["fast"], [], []]
    assert bold(filter={"kernel": ["base", "loose"], "n": [1, 3]}, geomean=True) == [["base"], ["loose"], []]
    assert bold(filter={"kernel": ["base", "fast"], "n": [1, 3]}, geomean=True) == [["fast"]] * 3
    # The baseline competes though it is not shown.
    assert bold(filter={"kernel": "loose"}) == [[], [], ["loose"], []]


def test_arms_with_different_baselines_are_not_marked_against_each_other(troubled, tmp_path):
    keys = {"experiment": "switch", "values": "time_ns", "exclude": {"kernel": "loose"}}
    assert "**" not in tabulate(troubled, tmp_path, rows="n", columns="kernel", **keys).markdown
    assert (
        tabulate(troubled, tmp_path, rows="kernel", columns="n", **keys).csv["time_ns_best [n=5]"].tolist()
        == [True] * 2
    )


def test_a_derived_value_is_marked_only_if_time_alone_makes_it_differ(tmp_path):
    keys = {"rows": "dataset", "columns": "kernel", "filter": {"k": 128}}
    assert "**" in tabulate(GALLERY, tmp_path, values="dataset_nnz / time_ns", **keys).markdown
    assert "**" not in tabulate(GALLERY, tmp_path, values="ncu_flops / time_ns", **keys).markdown


def test_a_table_without_keys_lists_every_case_and_names_each_gap(troubled, tmp_path):
    made = tabulate(troubled, tmp_path, experiment="cases")
    heading, *rows = rendered(made.markdown)
    by_place = {tuple(row[:2]): row[2:] for row in rows}
    assert (heading, len(rows)) == (["case", "n", "Time (µs)", "Speedup (×)", "Verdict"], 6)
    assert (by_place["add", "on"][2], by_place["mul", "on"][2]) == ("faster", "same")
    assert by_place["add", "broken"] == ["failed", "failed", ""]
    assert all("Missing, of 6 cases: 2 failed." in text for text in (made.markdown, made.latex))


@pytest.mark.parametrize(
    ("value", "interval", "texts"),
    [
        (1234.5, None, ("1234", None)),
        (9.996, None, ("10.0", None)),
        (0.012345, (0.012301, 0.012399), ("0.0123", ("0.0123", "0.0124"))),
        (-2.5, (-2.504, -2.496), ("-2.50", ("-2.51", "-2.49"))),
        (1.2e-9, None, ("1.20e-09", None)),
        (0.0, None, ("0", None)),
    ],
)
def test_significant_digits(value, interval, texts):
    assert rounded(value, interval, 3) == texts


@pytest.mark.parametrize(("verdict", "text"), [("faster", "1.003"), ("same", "1.00")])
def test_a_real_difference_does_not_read_as_one(verdict, text):
    entries = [type("Entry", (), {"row": {"verdict": verdict}})]
    mark = Mark(entries, entries, 1.003, (1.002, 1.004))
    assert ratio_texts([mark], 3)[mark].value == text


@pytest.fixture
def awkward(troubled, tmp_path):
    return tabulate(
        troubled, tmp_path, experiment=NAMES[1], rows="name", columns="kernel", title=f"# {NAMES[1]} 核 ΣΛ Łœ “a”"
    )


def test_names_stay_text_in_markdown_and_a_spreadsheet(awkward):
    heading, *rows = rendered(awkward.markdown)
    assert ([row[0] for row in rows], heading[-1]) == (NAMES, f"{NAMES[0]}: Verdict")
    assert r"\$x\$" in awkward.markdown
    assert awkward.csv.name.tolist() == [f"'{name}" if name == "=1+1" else name for name in NAMES]


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_latex_compiles_and_shows_the_names(awkward, tmp_path):
    real = tabulate(GALLERY, tmp_path, **SPEEDUPS, geomean=True)
    preamble = r"\documentclass{article}\usepackage{booktabs}\pdfpagewidth=20in\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{awkward.latex}\n\n{real.latex}\n\\end{{document}}")
    subprocess.run(["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, text=True)
    # The default font draws an underscore as a rule, and an accent apart from its letter.
    for name in (*NAMES[:6], NAMES[7], "[*\\#", "}]--", "[U+6838] ΣΛ", *rendered(real.markdown)[2][1:3]):
        assert name.replace("_", "").replace(" ", "") in text.replace(" ", ""), text
