"""The tuning example, cut down to a few configurations of a small product."""

import pytest
import yaml

from projects import Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


def test_the_winner_is_found_profiled_and_compared_with_cublas(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    project.add_example("tuning")
    config = yaml.safe_load((project.root / "config/config.yaml").read_text())
    library, tiled = config["experiments"]["gemm"]["matrix"]
    # At this size, the larger tiles leave most of the GPU idle. The deeper ones need more shared memory than an SM has.
    library["n"] = 512
    tiled |= {"n": 512, "bm": [32, 256], "bn": 64, "bk": [8, 1024]}
    tiled |= {"tm": 4, "tn": 4, "pad": 0, "stages": 1, "unroll": 2}
    project.configure(config)
    project.kernelsweep("run", "--cores", "4")
    (best,) = project.table("best")
    assert (best["bm"], best["bk"], best["verdict"], best["profile_status"]) == (32, 8, "faster", "ok")
    assert (best["baseline"], best["baseline_speedup"] > 0) == ("cublas", True)
    assert [row["status"] for row in project.table() if row["bk"] == 1024] == ["unsupported"] * 2
    assert (project.root / "results/figures/gemm-convergence.pdf").exists()
