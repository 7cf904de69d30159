"""Conditions on a matrix, and the values that are computed from its axes."""

import itertools

import pytest

from kernelsweep.errors import KernelsweepError
from kernelsweep.plan import legal_combinations, matrix
from kernelsweep.plan.sweep import expand_matrix, plan_sweep
from kernelsweep.plan.unused_axes import unused_axis_warnings

DIGITS = {key: list(range(10)) for key in "abcdefg"}


def study(axes, run="./k", top=None, **experiment):
    products = [{"kernel": "k", **each} for each in (axes if isinstance(axes, list) else [axes])]
    kernels = {name: {"device": "cpu", "run": run} for name in ("k", "library")}
    return {"kernels": kernels, "experiments": {"e": {"matrix": products, **experiment}}, **(top or {})}


def cells_of(project, config):
    project.configure(config)
    return expand_matrix(project.root, [])


@pytest.mark.parametrize(
    "where",
    [
        ["a * b <= 12", "c % a == 0"],
        "a < b < c or a == 4",
        "b > 2 and (c if a > 2 else b) in [3, 5] and not a == 1",
        "max(a, b) - abs(b - c) ** 2 >= c // 2",
    ],
)
def test_the_cells_are_those_that_python_would_keep_in_the_same_order(project, where):
    axes = {"c": [5, 3, 4, 1], "a": [4, 1, 2, 3], "b": [2, 6, 3, 1, 5]}
    condition = where if isinstance(where, str) else " and ".join(where)
    every = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    expected = [each for each in every if eval(condition, {}, each)]
    assert 0 < len(expected) < 80
    assert [cell.axes for cell in cells_of(project, study(axes, where=where))] == expected


def test_computed_values_reach_commands_as_a_person_would_write_them(project):
    computed = {"twice": "2 * area", "area": "a * a // 1", "half": "a / 2", "big": "a > 3", "word": "'x' if big else v"}
    config = study({"a": [3, 400], "v": "1.10"}, "./k {area} {twice} {half} {big} {word}", computed=computed)
    cells = project.plan(config)
    assert [plan.runs["timing"].command[1:] for plan in cells] == [
        ("9", "18", "1.5", "false", "1.10"),
        ("160000", "320000", "200", "true", "x"),
    ]
    assert cells[0].cell.columns()["area"] == 9
    assert unused_axis_warnings((sweep := plan_sweep(project.root)).config, sweep.cells) == []


def test_a_batch_program_gets_them_and_baselines_and_figures_ignore_them(project):
    config = study({"a": [1, 2]}, "./k {cells}", computed={"b": "a * 8"}, compare={"baseline": {"a": 1}})
    config |= {"defaults": {"batch": True}, "figures": {"f": {"kind": "bar", "x": "a"}}}
    one, two = project.plan(config)
    assert (two.runs["timing"].params, two.baselines[0].baseline) == ({"a": 2, "b": 16}, one)


def test_a_cell_without_an_axis_passes_what_needs_it(project):
    products = [{"tile": [0, 2, 3], "n": [4, 6]}, {"kernel": "library", "n": [4, 6]}]
    config = study(products, computed={"steps": "n // tile"}, where="n % tile == 0 and n < 6")
    assert [(c.kernel, c.axes, c.computed) for c in cells_of(project, config)] == [
        ("k", {"tile": 2, "n": 4}, {"steps": 2}),
        ("library", {"n": 4}, {}),
    ]


def test_conditions_read_names_attributes_and_mixed_axes(project):
    top = {"datasets": {"sizes": {"items": {"small": {"n": 4}, "large": {"n": 64}}}}}
    axes = {"kernel": ["k", "library"], "dataset": "sizes", "tile": ["auto", 8]}
    where = ["tile == 'auto' or tile <= dataset_n", "kernel == 'k' or dataset == 'large' and tile != 8"]
    assert [
        (c.kernel, c.member.name, c.axes["tile"]) for c in cells_of(project, study(axes, top=top, where=where))
    ] == [
        ("k", "small", "auto"),
        ("k", "large", "auto"),
        ("k", "large", 8),
        ("library", "large", "auto"),
    ]


def test_ten_million_combinations_with_one_condition_on_all_axes(project):
    cells = cells_of(project, study(DIGITS, computed={"total": "a + b + c + d + e + f + g"}, where="total <= 10"))
    # Those with a digit of 10 do not exist.
    assert len(cells) == 19448 - 7
    assert {sum(cell.axes.values()) - cell.computed["total"] for cell in cells} == {0}


def test_a_trillion_combinations_are_pruned_as_they_grow(project):
    axes = {key: list(range(10)) for key in "abcdefghijkl"}
    where = [f"{one} == {other}" for one, other in itertools.pairwise(axes)]
    assert [{*cell.axes.values()} for cell in cells_of(project, study(axes, where=where))] == [{n} for n in range(10)]


@pytest.mark.parametrize(("where", "count"), [("max(a, b, c, d) < 2", 2**4), ("a < b < c < d", 210)])
def test_a_condition_with_many_operands_takes_few_operations(project, monkeypatch, where, count):
    monkeypatch.setattr(legal_combinations, "MAX_OPERATIONS", 500)
    assert len(cells_of(project, study({axis: DIGITS[axis] for axis in "abcd"}, where=where))) == count


@pytest.mark.parametrize("chunk_rows", [1000, 1 << 20])
def test_long_axes_agree_with_python_whatever_the_chunks(project, monkeypatch, chunk_rows):
    monkeypatch.setattr(legal_combinations, "_CHUNK_ROWS", chunk_rows)
    # The first condition leaves nothing of the early chunks.
    config = study({"a": list(range(300)), "b": list(range(257))}, where=["a - b > 280", "(a * b) % 7 == b % 3"])
    expected = [(a, b) for a in range(300) for b in range(257) if a - b > 280 and a * b % 7 == b % 3]
    assert [tuple(cell.axes.values()) for cell in cells_of(project, config)] == expected != []


def test_the_limits_count_what_remains_and_the_work(project, monkeypatch):
    monkeypatch.setattr(matrix, "MAX_CELLS", 50)
    assert len(cells_of(project, study({"a": list(range(10)), "b": list(range(10))}, where="a < b"))) == 45
    with pytest.raises(KernelsweepError, match="has 4,500,000 cells, and the limit is 50"):
        cells_of(project, study(DIGITS, where="a < b"))
    with pytest.raises(
        KernelsweepError, match=r"where: this would test 1,000,000,000 combinations .* limit is 50,000,000"
    ):
        cells_of(project, study(DIGITS | {"h": list(range(100))}, where="a + b + c + d + e + f + g + h == 1"))
    monkeypatch.setattr(legal_combinations, "MAX_OPERATIONS", 500)
    with pytest.raises(KernelsweepError, match="over 500 operations"):
        cells_of(project, study(DIGITS, where="a * 100 + b * 10 + c == 1"))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"where": "tile > 100"}, r"yaml:\d+: experiments.e.where: leaves no cell"),
        ({"where": ["tile > 1", "tlie < 9"]}, "where.1: unknown column 'tlie'. Did you mean 'tile'"),
        ({"where": "time_ns < 9"}, "unknown column 'time_ns'"),
        ({"where": "tile = 2"}, "'tile = 2' is neither a column nor an expression(?!.*baseline)"),
        ({"where": ["min(tile", "2) > 1"]}, "text with a comma needs quotes"),
        ({"where": "mode == 'fats'"}, "no cell has mode=fats. Did you mean 'fast'"),
        ({"where": "mode > 1"}, "'fast' is not a number"),
        ({"where": "'tile > 1'"}, "gives the text 'tile > 1'"),
        ({"where": "baseline(tile) > 1"}, "baseline.. needs results"),
        ({"computed": {"x": "8 // tile"}}, r"computed.x: 8 // tile has no finite value for \[tile=0\]"),
        ({"computed": {"x": "y", "y": "x + 1"}}, "is defined by itself"),
        ({"computed": {"tile": "2"}}, "computed.tile: is the name of an axis"),
        ({"computed": {"out": "2"}}, "computed.out: is the name of an axis, column or placeholder"),
        ({"computed": {"a b": "2"}}, "use only letters, digits and _"),
    ],
)
def test_mistakes_are_named(project, keys, words):
    with pytest.raises(KernelsweepError, match=words):
        project.plan(study({"tile": [0, 2], "mode": ["fast", "exact"]}, **keys))
