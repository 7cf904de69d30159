"""Keys never change, since that would orphan the results that users have stored."""

import json
import shutil

import pytest

from projects import DATA


@pytest.mark.parametrize("study", ["golden_keys", "golden_call_keys"])
def test_every_key_is_the_released_one(project, study):
    shutil.copytree(DATA / study, project.root, dirs_exist_ok=True)
    keys = {}
    for plan in project.plan():
        work = {"dataset": plan.generator, "build": plan.build, **plan.runs}
        own = {name: each.key for name, each in work.items() if each}
        if plan.baselines and plan.baselines[0].key:
            own["comparison"] = plan.baselines[0].key
        keys[f"{plan.cell.experiment} {plan.cell.kernel}"] = own
    assert keys == json.loads((DATA / f"{study}.json").read_text())
