"""Runs a harness program on cells by hand, as the batch protocol allows."""

import json
import subprocess

from kernelsweep.readers.batch_output import output_by_cell, read_reports

POISON = {"ffffffff", "7f7f7f7f"}


def run_cells(command, folder, *cells, stage="timing"):
    """Each cell's report. Its `seen` has what programs/observed.* printed at each launch: an input and an output."""
    defaults = {"input": "random", "does": "right"}
    requests = [{"id": f"c{n}", "stage": stage, "params": defaults | cell} for n, cell in enumerate(cells)]
    (folder / "cells.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in requests))
    ended = subprocess.run([*command, folder / "cells.jsonl"], capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(ended.stderr)
    ids = [each["id"] for each in requests]
    reports, printed = read_reports(ended.stdout, ids), output_by_cell(ended.stdout, ids)
    seen = {name: [line.split()[1:] for line in printed[name].splitlines() if line.startswith("call")] for name in ids}
    return [reports[name] | {"seen": seen[name]} for name in ids]


def assert_new_inputs_and_poisoned_outputs(report):
    inputs, outputs = zip(*report["seen"], strict=True)
    assert report["status"] == "ok", report
    assert len(inputs) >= 23
    # On a GPU, two warm-up calls share their inputs. Two random values may also be equal.
    assert len(set(inputs)) >= len(inputs) - 2
    assert set(outputs) == POISON
