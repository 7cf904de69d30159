"""The benchmark that replays recorded spaces, without its peer, which is not among the requirements."""

import lzma
import runpy
from itertools import product

from projects import REPOSITORY

BENCHMARK = runpy.run_path(str(REPOSITORY / "benchmarks/tuning/replay.py"))


def test_it_scores_the_real_search_and_names_a_missed_target(tmp_path, monkeypatch, capsys):
    rows = [
        f"{a},{b},{100 + 10 * (a - 3) ** 2 + 5 * (b - 2) ** 2 if a else ''}" for a, b in product(range(12), repeat=2)
    ]
    (path := tmp_path / "bowl.csv.xz").write_bytes(lzma.compress("\n".join(["a,b,time_ms", *rows]).encode()))
    space = BENCHMARK["read_space"](path)
    assert (space.name, space.axes, space.times.count(None)) == ("bowl", ["a", "b"], 12)
    assert space.fraction_of_optimum([0, 1]) == 0
    assert space.fraction_of_optimum([0, space.configurations.index((3, 0))]) == 100 / 120

    # A peer that knows the times cannot be beaten.
    def oracle(space, tries, seed):
        return sorted(range(len(space.times)), key=lambda index: space.times[index] or 1e9)

    monkeypatch.setitem(BENCHMARK["SEARCHES"], "Kernel Tuner, genetic", oracle)
    monkeypatch.setitem(BENCHMARK["replay"].__globals__, "genetic_search", oracle)
    missed = BENCHMARK["replay"]([space], 28, 2)
    assert "| bowl | 144 | 1.000 | 1.000 |" in capsys.readouterr().out
    assert [target for target in missed if "mean" in target] == [
        "a mean above the genetic search's 1.0000 (got 1.0000)"
    ]
