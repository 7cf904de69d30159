"""The pull-request comment of `kernelsweep gate --markdown`, and the workflow that posts it."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml
from markdown_it import MarkdownIt

from kernelsweep.cli.gate import run_gate
from kernelsweep.errors import KernelsweepError
from kernelsweep.results.comment_text import code, prose
from kernelsweep.results.failure_scripts import Selections
from kernelsweep.results.gate import UNMEASURED
from kernelsweep.results.gate_comment import MARKER, gate_comment
from manual import examples
from projects import Project, git
from replayed_gpus import STAND_INS

pytestmark = pytest.mark.xdist_group("gate_comment")

HOSTILE = "@team #12 | `a`` <img src=x> **b** [c](d) :tada: $x$ www.e.com GH-3 \\"
PROGRAM = """
    import json, sys
    for cell in map(json.loads, open(sys.argv[1])):
        time, latency = cell["params"]["time"], cell["params"]["latency"]
        report = {"status": "ok", "time_ns": [time], "latency_ns": [latency]}
        print(json.dumps({"id": cell["id"], **(report if time else {"status": "wrong", "reason": sys.argv[2]})}))
"""
# Each arm's time and latency. An arm without a time is wrong.
ARMS = {"old": (100, 100), "bad": (125, 125), HOSTILE: (200, 200), "good": (80, 80), "best": (50, 50)}
ARMS |= {"same": (100, 100), "waits": (100, 160), "broken": (0, 0)}


def matrix(*arms):
    return {"kernel": "k", "arm": {a: {"vars": dict(zip(("time", "latency"), ARMS[a], strict=True))} for a in arms}}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("comment"))
    project.write("k.py", PROGRAM)
    kernel = {"device": "cpu", "batch": True, "run": f"{sys.executable} -S k.py {{cells}} {{why}}"}
    kernel["vars"] = {"why": f"first\n# {HOSTILE}"}
    experiments = {
        "gated": {"matrix": matrix(*ARMS), "compare": {"baseline": {"arm": "old"}, "gate": True}},
        "free": {"matrix": matrix("old", "bad"), "compare": {"baseline": {"arm": "old"}}},
    }
    project.configure({"kernels": {"k": kernel}, "experiments": experiments})
    project.write("passing.yaml", yaml.dump({"kernels": {"k": kernel}, "experiments": {"free": experiments["free"]}}))
    project.run()
    project.exit_code = project.gate("--markdown", "new/gate.md")
    project.comment = (project.root / "new/gate.md").read_text()
    return project


def entries(comment):
    """The first line of each entry, by section."""
    sections = re.findall(r"(?:#### |<summary>)(.*) \(.*\n\n((?:- .*\n)+)", comment)
    return {title: [line[2:].split("<br>")[0] for line in body.splitlines()] for title, body in sections}


def outside_code(markdown):
    """What GitHub's renderer would look for mentions and links in, and the HTML that it would keep."""
    inline = [child for token in MarkdownIt().parse(markdown) for child in token.children or ()]
    return " ".join(each.content for each in inline if each.type != "code_inline"), {each.type for each in inline}


def test_failures_come_first_and_then_the_worst_slowdown_and_the_largest_gain(swept):
    assert swept.exit_code == 1
    assert swept.comment.startswith(f"{MARKER}\n### kernelsweep: the gate fails: 1 went wrong, 3 slower\n")
    assert "Cells: 9 ok, 1 wrong. Comparisons: 4 slower, 2 faster, 1 same." in swept.comment
    listed = [(title, [line.split(":")[0] for line in lines]) for title, lines in entries(swept.comment).items()]
    assert listed[:4] == [
        ("Went wrong", ["**wrong** in timing"]),
        ("Slower", ["**0.500x**", "**0.625x** by latency", "**0.800x**"]),
        ("Slower, without failing the gate", ["**0.800x**"]),
        ("Faster", ["**2.000x**", "**1.250x**"]),
    ]
    assert "Latency: 160 ns against 100 ns, 0.625x (0.625 to 0.625, " in swept.comment
    assert "To run it again: `kernelsweep reproduce experiment=gated kernel=k arm=broken`" in swept.comment


def test_users_text_is_shown_whole_and_only_as_code(swept):
    text, kinds = outside_code(swept.comment)
    assert not re.search(r"[@#|$\\]|img|tada|www|GH-", text)
    assert kinds <= {"text", "code_inline", "strong_open", "strong_close", "html_inline"}
    spans = [c.content for t in MarkdownIt().parse(swept.comment) for c in t.children or () if c.type == "code_inline"]
    assert {f"first # {HOSTILE}", f"gated: kernel=k gpu=cpu arm={HOSTILE}"} <= {*spans}


@pytest.mark.parametrize("text", [HOSTILE, "`", "(@a), _b_ ~c~ &amp; a@b.de deadbeef https://e.com <!--"])
def test_in_a_sentence_only_the_words_that_could_be_markup_are_code(text):
    shown = prose(f"It reads 3.9x fewer bytes (1.2 GB), or 40%, in {text} at gemm.cu:14.")
    assert shown.startswith("It reads 3.9x fewer bytes (1.2 GB), or 40%, in ")
    assert shown.endswith(" at `gemm.cu:14`.")
    assert not re.search(r"[@#|$\\`<_~&*\[]|tada|www|GH-|deadbeef", outside_code(shown)[0])
    assert MarkdownIt().parseInline(code(text))[0].children[0].content == text


def test_a_reason_follows_its_verdict(swept, monkeypatch, tmp_path):
    def explain(cells, cell, number, case):
        baseline = cells[cell.entry["baselines"][number]["row"]]
        return SimpleNamespace(
            reason=f"Unlike {baseline.entry['columns']['arm']}, @{cell.entry['columns']['arm']} spills."
        )

    monkeypatch.setattr("kernelsweep.results.gate_comment.explain_comparison", explain)
    run_gate(swept.root, [], tmp_path / "gate.md")
    assert re.search(r"\*\*2.000x\*\*.*<br>Unlike old, `@best` spills.\n", (tmp_path / "gate.md").read_text())


def test_it_is_written_for_a_pass_and_for_a_bad_config(swept, tmp_path):
    comment = tmp_path / "gate.md"
    assert not run_gate(swept.root, ["passing.yaml"], comment).failures
    assert "the gate passes\n" in comment.read_text()
    assert [*entries(comment.read_text())] == ["Slower, without failing the gate"]
    with pytest.raises(KernelsweepError):
        run_gate(swept.root, ["missing.yaml"], comment)
    assert re.search("could not run\n.*missing.yaml", comment.read_text(), re.DOTALL)


def test_it_fits_githubs_limit_however_many_and_long_the_entries_are(swept, monkeypatch):
    judgement, long = run_gate(swept.root, []), "@\U0001f600" * 40
    monkeypatch.setattr("kernelsweep.results.gate_comment.explain_comparison", lambda *_: SimpleNamespace(reason=long))
    (fault,), texts = judgement.faults, [f"{long}{number}" for number in range(2000)]
    judgement.faults = [fault._replace(result=replace(fault.result, key=text, reason=text * 99)) for text in texts]
    judgement.failures += [UNMEASURED + text for text in texts]
    judgement.warnings += texts
    judgement.verdicts |= dict.fromkeys(texts, judgement.verdicts["gated"])
    compared = [each._replace(row=each.row | {"baseline": long * 99}) for each in judgement.comparisons] * 2000
    unclear = [each._replace(row=each.row | {"verdict": "unclear"}) for each in compared]
    judgement.comparisons = compared
    ungated = [each._replace(slowdown=None) for each in compared + unclear]
    comment = gate_comment(judgement, ungated, [], Selections([fault.cell]))
    assert 50_000 < len(comment.encode()) < 65_536
    assert [lines[-1].endswith(" more") for lines in entries(comment).values()] == [True] * 8
    assert f"and {6000 - len(entries(comment)['Slower']) + 1:,} more" in comment


def workflow_steps():
    (workflow,) = examples("docs/how-to/ci.md", "yml")
    return {step.get("name"): step for step in yaml.safe_load(workflow)["jobs"]["gate"]["steps"]}


def run_step(name, folder, **env):
    """Runs a step as a runner does by default, and returns what it printed."""
    command, env = ["bash", "-e", "-c", workflow_steps()[name]["run"]], os.environ | env
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
@pytest.mark.parametrize(
    ("earlier", "request_line"),
    [
        ([], "POST repos/o/r/issues/7/comments"),
        ([("github-actions[bot]", MARKER)], "PATCH repos/o/r/issues/comments/2"),
    ],
)
def test_the_workflow_posts_one_comment_and_then_updates_it(swept, tmp_path, earlier, request_line):
    comments = [("someone", MARKER), ("github-actions[bot]", "Coverage"), *earlier, ("someone", MARKER)]
    listed = [{"id": number, "user": {"login": login}, "body": body} for number, (login, body) in enumerate(comments)]
    (tmp_path / "comments.json").write_text(json.dumps(listed))
    env = {"PATH": f"{STAND_INS}:{os.environ['PATH']}", "COMMENTS": "comments.json", "NUMBER": "7"}
    env |= {"RUNNER_TEMP": str(swept.root / "new"), "GITHUB_REPOSITORY": "o/r", "GITHUB_STEP_SUMMARY": "summary"}
    assert run_step("Comment", tmp_path, **env) == f"{request_line} {MARKER}\n"
    assert (tmp_path / "summary").read_text() == swept.comment


def test_the_workflow_compares_with_the_base_of_the_merge_in_a_shallow_clone(project, tmp_path):
    git(project.root, "init", "-b", "main")
    for words in (["commit"], ["switch", "-c", "topic"], ["commit"], ["switch", "main"], ["commit"]):
        git(
            project.root,
            *words,
            *["--allow-empty", "-m", git(project.root, "branch", "--show-current")] * (words == ["commit"]),
        )
    git(project.root, "switch", "-c", "merged")
    git(project.root, "merge", "--no-ff", "-m", "merge", "topic")
    depth = workflow_steps()[None]["with"]["fetch-depth"]
    git(tmp_path, "clone", f"--depth={depth}", project.root.as_uri(), clone := tmp_path / "clone")
    tool = project.write("bin/kernelsweep", "#!/bin/sh\ngit rev-parse origin/main\n", executable=True)
    measured_base = run_step("Measure", clone, PATH=f"{tool.parent}:{os.environ['PATH']}")
    assert measured_base.strip() == git(project.root, "rev-parse", "main")
