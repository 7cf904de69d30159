"""What a worker does with a large batch, and with a job that is started again. Snakemake takes no part."""

import subprocess
import sys
from collections import Counter

import pytest

from kernelsweep.plan.sweep import plan_sweep
from kernelsweep.results import detail_tables, parquet_cache
from kernelsweep.results.write_parquet_tables import write_summary
from kernelsweep.snakemake.work_files import clear_jobs, write_work_files
from kernelsweep.store import layout, output_freshness, records
from projects import eventually
from replayed_gpus import READY, replay_gpus
from studies import batch_study, reporter_study


def planned(project, config):
    project.configure(config)
    write_work_files(sweep := plan_sweep(project.root), project.root)
    return [*sweep.jobs]


def work(project, batch, first="pass"):
    """Returns the processes that it started."""
    code = f"from kernelsweep.stages import __main__, timing; {first}; __main__.main({batch!r})"
    project.count_starts([sys.executable, "-c", code])
    return project.starts.read_text().splitlines()


def summarise(project):
    parquet_cache.parse_batches(project.root, anew=True)
    write_summary(project.root)


def compared_batch(project, cells):
    config = batch_study(project, [*range(1, cells + 1)])
    experiment = config["experiments"]["e"]
    experiment["matrix"]["arm"] = {arm: {"env": {"ARM": arm}} for arm in "ab"}
    experiment |= {"stages": "timing", "compare": {"baseline": {"arm": "a"}, "max_blocks": 3}}
    return config


def test_a_batch_whose_blocks_are_slow_is_compared_a_part_at_a_time(project):
    (batch,) = planned(project, compared_batch(project, 70))
    starts = work(project, batch, "timing._MAX_BLOCK_SECONDS = 1e-6")
    assert [len(start.split()) - 1 for start in starts] == [70] * 4 + [35] * 12
    summarise(project)
    rows = [row for row in project.table() if row["arm"] == "b"]
    assert [(row["time_ns"], row["baseline_time_ns"], row["blocks"]) for row in rows] == [
        (n, n, 3) for n in range(1, 71)
    ]


def test_a_large_batch_whose_results_come_at_the_end_starts_small(project):
    replay_gpus(project, READY)
    project.env["SANITIZER_REPLAY"] = "inside"
    config = batch_study(project, [*range(100)], device="cuda", check={"sanitizer": "memcheck"})
    config["experiments"]["e"]["stages"] = "check"
    project.configure(config)
    assert [len(start.split()) - 1 for start in project.run() if start.startswith("check")] == [32, 68]


def test_a_check_that_was_stored_early_is_taken_back_when_its_process_then_fails(project):
    config = batch_study(project, [5, "slow", "fails_at_exit"], forbid=[])
    config["experiments"]["e"]["stages"] = "check"
    (batch,) = planned(project, config)
    work(project, batch)
    stored = [*records.read_records(project.root / layout.raw_file(batch))]
    assert [record.status for record in stored if record.key == stored[0].key] == ["ok", "failed", "ok"]
    summarise(project)
    assert [row["status"] for row in project.table()] == ["ok", "ok", "failed"]


def test_a_job_on_another_host_stops_once_its_file_is_gone(project):
    (batch,) = planned(project, reporter_study(project, {"does": [1, "hang"]}, stages="check"))
    code = "from kernelsweep.stages import __main__; from kernelsweep.runner import stop_on_signal\n"
    code += f"stop_on_signal._POLL_SECONDS = 0.05; __main__.main({batch!r})"
    project.starts.touch()
    with subprocess.Popen([sys.executable, "-c", code], cwd=project.root, env=project.env) as job:
        assert eventually(lambda: "hang" in project.starts.read_text())
        clear_jobs(project.root)
        assert job.wait(30) != 0
    assert eventually(lambda: not project.processes())
    assert [len(job.runs) for job in plan_sweep(project.root).jobs.values()] == [1]


def test_a_job_that_is_started_again_does_only_what_it_lacks(project):
    config = reporter_study(project, {"does": [1, 2, "mismatch", "crash"]})
    config["experiments"]["e"] |= {"compare": {"baseline": {"does": 1}, "max_blocks": 1}}
    check, timing = planned(project, config)
    assert (len(work(project, check)), work(project, check)) == (4, ["check crash"])
    assert (Counter(work(project, timing)), work(project, timing)) == ({"timing 1": 2, "timing 2": 2}, [])


@pytest.mark.parametrize(("group", "piece"), [(1, 7), (4, 5), (50, 1)])
def test_detailed_rows_keep_their_cells_across_row_groups_and_pieces(project, monkeypatch, group, piece):
    work(project, *planned(project, compared_batch(project, 6)))
    summarise(project)
    whole = project.table("samples")
    assert [(row["does"], row["time_ns"]) for row in whole] == [(n, n) for n in range(1, 7) for _ in range(9)]
    monkeypatch.setattr(parquet_cache, "_ROWS_IN_A_GROUP", group)
    monkeypatch.setattr(detail_tables, "_ROWS_IN_A_PIECE", piece)
    summarise(project)
    assert project.table("samples") == whole


@pytest.mark.parametrize("kind", ["records", "details"])
@pytest.mark.parametrize("damage", [lambda part: part[:-9], lambda part: part[:4] + bytes(99) + part[103:]])
def test_damaged_files_beside_the_store_change_no_table(project, kind, damage):
    work(project, *planned(project, compared_batch(project, 2)))
    summarise(project)
    tables = project.table(), project.table("samples")
    for path in project.root.glob(f"results/parts/*/*.{kind}.parquet"):
        path.write_bytes(damage(path.read_bytes()))
    known = project.root / "results/work/verdicts.marshal"
    known.write_bytes(known.read_bytes().replace(b"unclear", b"UNCLEAR"))
    write_summary(project.root)
    assert (project.table(), project.table("samples")) == tables


def test_other_code_trusts_neither_the_parts_nor_the_known_verdicts(project, monkeypatch):
    work(project, *planned(project, compared_batch(project, 2)))
    summarise(project)
    stored = plan_sweep(project.root).stored
    assert len(output_freshness.load_verdict_cache(project.root)) == 2
    for module in (records, output_freshness):
        monkeypatch.setattr(module, "code_checksum", lambda: 1)
    assert output_freshness.load_verdict_cache(project.root) == {}
    assert not stored.items() & plan_sweep(project.root).stored.items()
