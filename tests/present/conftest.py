import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from drawings import NAMES, copy_tables, study_of
from kernelsweep.present.figures.draw_and_save import write_figure
from kernelsweep.present.report.page import write_report
from projects import Project

# The copy overlaps the kernel by 100 ns.
_LOG = "KERNEL work, 1000, {end}, {length}\nMEMCPY HtoD, size 64, 700, 1100, 400\n"


@pytest.fixture(scope="session")
def troubled(tmp_path_factory):
    """The results of a real run with every kind of fault, two baselines, cases, traces and awkward names."""
    project = Project(tmp_path_factory.mktemp("troubled"))
    project.add_program("priced.sh")
    for mode, length in (("plain", 700), ("managed", 1700)):
        project.write(f"{mode}.log", _LOG.format(end=1000 + length, length=length))
    check = {"require": "Results agree"}
    priced = {"run": "sh priced.sh {kernel} {n}", "check": check}
    kernels = dict.fromkeys(("base", "fast", "near", NAMES[0]), priced)
    kernels["loose"] = {"run": priced["run"]}
    kernels["suite"] = priced | {"timing": {"pattern": r"(?P<case>\w+): (?P<value>\d+) (?P<unit>ns)"}}
    kernels["logged"] = {"run": "cat {mode}.log", "trace": {"format": "cupti-log"}}
    race = {"kernel": ["base", "fast", "near", "loose"], "n": [1, 2, 3, 4]}
    algorithms = [{"kernel": "base", "n": [1, 2]}, {"kernel": "near", "n": [1, 2], "alpha": [0.5, 1.5]}]
    experiments = {
        "race": {"matrix": race, "compare": {"baseline": [{"kernel": "base"}, {"kernel": "fast"}]}},
        "algorithms": {"matrix": algorithms, "compare": {"baseline": {"kernel": "base"}, "margin": 0.05}},
        "cases": {"matrix": {"kernel": "suite", "n": ["off", "on", "broken"]}, "compare": {"baseline": {"n": "off"}}},
        "terse": {
            "matrix": {"kernel": "suite", "n": ["off", "terse"]},
            "compare": {"baseline": [{"n": "off"}, {"n": "terse"}]},
        },
        "tuned": {
            "matrix": [{"kernel": "base"}, {"kernel": ["fast", "near"], "n": [1, 2, 4]}],
            "compare": {"baseline": {"kernel": "base"}},
        },
        "switch": {"matrix": {"kernel": ["fast", "near", "loose"], "n": [5, 6]}, "compare": {"baseline": {"n": 6}}},
        "trusting": {"matrix": {"kernel": ["loose", "fast"], "n": 1}, "compare": {"baseline": {"kernel": "loose"}}},
        "modes": {
            "matrix": {"kernel": "logged", "mode": ["plain", "managed", "absent"]},
            "stages": "trace",
            "compare": {"baseline": {"mode": "plain"}},
        },
        NAMES[1]: {
            "matrix": {"kernel": ["base", NAMES[0]], "n": 1, "name": NAMES},
            "compare": {"baseline": {"kernel": "base"}},
        },
    }
    timing = {"pattern": r"add: (?P<value>\d+) (?P<unit>ns)"}
    defaults = {"device": "cpu", "vars": {"n": 1}, "forbid": "mismatch", "unsupported": "Unsupported", "timing": timing}
    project.configure({"defaults": defaults, "kernels": kernels, "experiments": experiments})
    project.run()
    return project.root / "results"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not (program or os.environ.get("KERNELSWEEP_NEEDS_CHROMIUM")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def open_report(browser, tmp_path):
    """Any error, dialog or request beyond the file itself fails the test."""
    page, complaints = browser.new_context(offline=True, permissions=["clipboard-read"]).new_page(), []
    page.on("pageerror", complaints.append)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda sent: sent.url.startswith(("data:", "blob:")) or sent.is_navigation_request() or complaints.append(sent),
    )

    def opened(results, changes=None, **sections):
        study = study_of(copy_tables(results, tmp_path / "results", changes), **sections)
        for name in study.presentation.figures:
            write_figure(study, name)
        # Alone in another folder.
        page.goto(write_report(study).rename(tmp_path / "report.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    page.context.close()
    assert complaints == []
