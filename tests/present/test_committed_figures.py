"""`kernelsweep draw` in a fresh clone changes none of the figures and tables in results/h100."""

import re
from importlib.metadata import version

import pytest

from drawings import H100, copy_tables
from kernelsweep.cli.draw import run_draw
from projects import REPOSITORY

STUDIES = sorted({str(path.parents[1].relative_to(H100)) for path in H100.glob("**/figures/*.pdf")})
_PINNED = re.findall(
    r"^(matplotlib|fonttools|pillow|seaborn)==(\S+)", (REPOSITORY / "requirements.txt").read_text(), re.M
)


@pytest.mark.parametrize("name", STUDIES)
def test_drawing_again_gives_the_committed_bytes(name, tmp_path, monkeypatch):
    projects = [REPOSITORY] if name == "." else [REPOSITORY / folder / name for folder in ("examples", "benchmarks")]
    monkeypatch.chdir(root := next(filter(lambda folder: folder.is_dir(), projects)))
    configs = [path for file in ("config.yaml", "cut.yaml") if (path := root / "config" / file).exists()]
    list(run_draw(root, configs, results := copy_tables(H100 / name, tmp_path / "results")))

    # Other versions of these packages write the same picture in other bytes.
    is_pinned = all(version(package) == pinned for package, pinned in _PINNED)
    committed = [
        path.relative_to(H100 / name)
        for path in (H100 / name).glob("*/*.*")
        if path.parent.name in ("figures", "tables")
    ]
    compared = [path for path in committed if is_pinned or path.suffix not in (".pdf", ".png")]
    changed = [str(path) for path in compared if (results / path).read_bytes() != (H100 / name / path).read_bytes()]
    assert compared
    assert changed == [], f"Run `kernelsweep draw --results {H100 / name}` in {root}, with {[c.name for c in configs]}"
