"""The manual's examples work, and its reference is whole."""

import os
import re
import shutil
import sys
from textwrap import indent
from typing import get_args

import pytest
import yaml

from kernelsweep.config.figure_and_table_models import FigureKind
from kernelsweep.config.schema import config_schema
from kernelsweep.plan.sweep import plan_sweep
from kernelsweep.results.table_columns import ADVICE, CATEGORIES, COMMANDS, DETAIL_COLUMNS, SUMMARY
from manual import examples
from projects import REPOSITORY, git


def test_the_readmes_config_is_short_and_plans_all_stages(project):
    (config,) = examples("README.md", "yaml")
    project.write("gemm.cu", "")
    assert len(config.splitlines()) < 25
    assert [list(cell.runs) for cell in project.plan(config)] == [["check", "timing", "profile", "trace"]] * 4


def pages_matching(*patterns):
    found = {pattern: sorted(REPOSITORY.glob(pattern)) for pattern in patterns}
    assert [pattern for pattern, pages in found.items() if not pages] == []
    return [page for pages in found.values() for page in pages]


def links_in(page):
    """Each relative link, as its file and its anchor."""
    links = re.findall(r"""(?:\]\(|src=")([\w./-]*)(?:#([\w-]+))?[)"]""", page.read_text())
    return [(page.parent / path if path else page, anchor) for path, anchor in links]


def test_every_link_leads_to_a_file_and_a_heading():
    def headings(page):
        prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
        titles = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    folders = (".", "docs", "docs/how-to", "config", "examples", "examples/*", "results", "results/h100")
    links = [link for page in pages_matching(*(f"{folder}/*.md" for folder in folders)) for link in links_in(page)]
    assert len([path for path, at in links if at]) > 100
    assert [(path, at) for path, at in links if not path.exists() or (at and at not in headings(path))] == []


def test_the_architecture_names_only_files_that_exist():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    named = set(re.findall(r"`(\w+/[\w/]+\.(?:py|hpp))`", page)) - {"stages/size.py"}
    assert len(named) > 30
    assert [name for name in named if not (REPOSITORY / "src/kernelsweep" / name).exists()] == []


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links_in(REPOSITORY / "README.md")}
    assert [page for page in pages_matching("docs/*.md", "docs/how-to/*.md") if page not in linked] == []


def test_the_harness_example_is_checked_and_timed(project):
    project.write("twice.cpp", *examples("docs/harness.md", "cpp"))
    project.configure(*examples("docs/harness.md", "yaml"))
    project.run()
    rows = project.table()
    assert [(row["check_status"], row["timing_status"], row["n"]) for row in rows] == [
        ("ok", "ok", 1000),
        ("ok", "ok", 100_000),
    ]


def test_the_example_of_functions_is_checked_and_compared(project):
    project.write("softmax.py", *examples("docs/functions.md", "python"))
    config, preloading = examples("docs/functions.md", "yaml")
    project.configure(config.replace("{kernel: plain}}", "{kernel: plain}, max_blocks: 2}"))
    project.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), project.env["PATH"]])
    project.run()
    assert [(row["check_status"], row["blocks"]) for row in project.table()] == [("ok", None)] * 2 + [("ok", 2)] * 2
    (script,) = project.plan(preloading + "experiments: {e: {matrix: {kernel: script}}}")
    assert script.runs["timing"].preload.modules == ("torch", "triton")


def test_the_config_pages_examples_make_a_study(project):
    project.write("data/0.9/conv.smtx", "")
    assert len(project.plan("".join(examples("docs/config.md", "yaml")))) == 5


def test_the_switch_example_plans_a_comparison(project):
    switch, rows = examples("docs/printed-times.md", "yaml")
    assert project.plan(
        "kernels: {k: {run: ./k}}\nexperiments: {e: {matrix: {kernel: k}}}\ndefaults:\n" + indent(rows, "  ")
    )
    off, on = project.plan(switch)
    assert (on.baselines[0].baseline, on.runs["timing"].env) == (off, {"FUSE": "1"})


def test_the_examples_of_profiles_traces_and_priming_make_a_study(project):
    (profiled,), (categories,) = (examples(f"docs/{page}.md", "yaml") for page in ("profiles", "traces"))
    primed = examples("docs/python-kernels.md", "yaml")[1].removeprefix("kernels:\n")
    experiment = "experiments: {e: {matrix: {kernel: [attention, sampler], batch: [1, 2]}}}"
    attention, _, one, two = project.plan(profiled + primed + categories + experiment)
    assert (attention.runs["profile"].options["set"], len(one.cell.settings.trace.categories)) == ("full", 3)
    assert one.runs["check"].key == two.runs["check"].key
    assert one.runs["timing"].prime.key != two.runs["timing"].prime.key


def test_the_pages_on_terms_and_waiting_have_valid_examples(project):
    study = 'flags: {plain: {}, tiled: -DTILED}\nkernels: {gemm: {run: "./gemm {flags} {n}"}}\n'
    (experiment,), (quiet,) = (examples(f"docs/{page}.md", "yaml") for page in ("glossary", "quiet-gpu"))
    assert len(project.plan(study + experiment + quiet)) == 4


def test_the_gallery_shows_the_examples_configs_of_every_kind():
    configs = "".join((REPOSITORY / f"examples/{name}/config/config.yaml").read_text() for name in ("gallery", "dlmc"))
    lines = [line for block in examples("docs/gallery.md", "yaml") for line in block.splitlines()]
    assert any(lines)
    assert [line for line in lines if f"{line}\n" not in configs] == []
    defaults = re.findall(r"tuning/figures/gemm-(\w+)\.png", (REPOSITORY / "docs/gallery.md").read_text())
    assert {*re.findall(r"kind: (\w+)", "".join(lines)), *defaults} == {*get_args(FigureKind)}
    assert len(plan_sweep(REPOSITORY / "examples" / "gallery").cells) >= 60


def test_the_calibration_has_a_hundred_comparisons_of_identical_code_in_both_layouts():
    cells = plan_sweep(REPOSITORY / "benchmarks" / "calibration").cells
    compared = [plan for plan in cells if plan.cell.experiment == "identical" and plan.baselines[0].key]
    assert len({plan.baselines[0].key for plan in compared}) == 100
    shares = [plan.runs["timing"].process == plan.baselines[0].baseline.runs["timing"].process for plan in compared]
    assert sum(shares) == 50


@pytest.mark.parametrize(
    ("pages", "names"),
    [
        (
            ["config.md", "printed-times.md", "profiles.md", "figures.md", "tables.md"],
            {key for model in config_schema()["$defs"].values() for key in model["properties"]},
        ),
        (["results.md", "profiles.md"], set(SUMMARY)),
        (["results.md"], {*DETAIL_COLUMNS["profile"], *DETAIL_COLUMNS["trace"], *ADVICE, *CATEGORIES, *COMMANDS}),
        (["results.md", "quiet-gpu.md"], set(DETAIL_COLUMNS["timing"])),
    ],
)
def test_every_key_and_column_is_described(pages, names):
    assert names
    assert names - set(re.findall(r"\w+", "".join((REPOSITORY / "docs" / page).read_text() for page in pages))) == set()


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_cmake_recipe_compares_two_options_and_leaves_the_sources_clean(project):
    project.write("src/sum.cpp", *examples("docs/tutorial.md", "cpp"))
    project.write("CMakeLists.txt", *examples("docs/how-to/cmake.md", "cmake"))
    project.configure(examples("docs/how-to/cmake.md", "yaml")[0])
    project.run()
    rows = project.table()
    assert [(row["status"], row["verdict"] is not None) for row in rows] == [("ok", False)] * 2 + [("ok", True)] * 2
    assert "identical arms" not in project.output
    assert {path.name for path in project.root.glob("[!.]*")} == {"CMakeLists.txt", "config", "results", "src"}


def test_the_cmake_recipe_for_cuda_plans_all_stages(project):
    project.write("src/gemm.cu", "")
    project.write("CMakeLists.txt", "")
    _, config = examples("docs/how-to/cmake.md", "yaml")
    assert [list(cell.runs) for cell in project.plan(config)] == [["check", "timing", "profile", "trace"]] * 2


def test_the_ci_recipe_compares_a_branch_with_the_remote_main(project):
    (program,) = examples("docs/tutorial.md", "cpp")
    git(project.root, "init")
    for branch, source in (("origin/main", f"#define BY_ROWS\n{program}"), ("origin/slower", program)):
        project.write("sum.cpp", source)
        git(project.root, "add", "sum.cpp")
        git(project.root, "commit", "-m", branch)
        git(project.root, "update-ref", f"refs/remotes/{branch}", "HEAD")
    cells = project.plan(*examples("docs/how-to/ci.md", "yaml"))
    assert (len(cells), len({plan.build.key for plan in cells})) == (4, 2)
    assert [plan.baselines[0].baseline for plan in cells[2:]] == cells[:2]


def test_the_paper_recipe_writes_the_files_that_its_latex_includes(project):
    project.write("sum.cpp", *examples("docs/tutorial.md", "cpp"))
    (additions,), (latex,) = (examples("docs/how-to/paper-figure.md", language) for language in ("yaml", "latex"))
    project.configure(examples("docs/tutorial.md", "yaml")[0] + additions)
    project.kernelsweep("run")
    figure, table = (project.root / name for name in re.findall(r"{(results/.*)}", latex))
    assert "Row order" in table.read_text()
    drawn = figure.read_bytes()
    shutil.rmtree(figure.parent)
    (project.root / "sum.cpp").unlink()
    project.kernelsweep("draw")
    assert figure.read_bytes() == drawn


def test_the_slurm_recipe_declares_a_gpu_and_extends_the_profile(project):
    gpus, *profile_parts = examples("docs/how-to/slurm.md", "yaml")
    project.add_example("gemm")
    cells = project.plan((project.root / "config/config.yaml").read_text() + gpus)
    assert [list(cell.runs) for cell in cells] == [["check", "timing", "profile", "trace"]] * 4

    shipped = yaml.safe_load((REPOSITORY / "profiles/slurm/config.yaml").read_text())
    defaults, exclusive = map(yaml.safe_load, profile_parts)
    assert shipped["default-resources"].items() < defaults["default-resources"].items()
    assert list(exclusive["set-resources"]) == ["timing"]
