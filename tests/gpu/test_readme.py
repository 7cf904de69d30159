import shutil

import pytest

from manual import examples
from projects import DATA, Project

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


def test_the_readmes_config_gives_a_verdict(tmp_path):
    project = Project(tmp_path, with_gpu=True)
    shutil.copy(DATA / "format1/gemm.cu", project.root)
    project.configure(*examples("README.md", "yaml"))
    project.kernelsweep("run")
    row = project.row(flags="tiled", n=1024)
    assert [row[f"{stage}_status"] for stage in ("build", "check", "timing", "profile", "trace")] == ["ok"] * 5
    assert (row["verdict"], row["calls"], row["shared_memory_bytes"]) == ("faster", 5, 2048)
    assert sorted(path.stem for path in project.root.glob("results/figures/*.pdf")) == [
        f"tiling-{ending}" for ending in ("speedup", "time", "trace")
    ]
    assert "as fast as flags=plain" in (project.root / "results/report.html").read_text()
