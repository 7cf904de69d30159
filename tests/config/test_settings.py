"""Layers of settings, placeholders, and values as people type them."""

import json

import jsonschema
import pytest
import yaml

from kernelsweep.config.schema import config_schema
from kernelsweep.config.yaml_document import read_document
from kernelsweep.errors import KernelsweepError
from kernelsweep.model.path_placeholders import show_marks
from projects import REPOSITORY

LAYERS = """
flags:
  fused: {args: -O3 '-DA=b c', vars: {b: flags, c: flags}, env: {FLAGS: 1}, check: {require: fused}}
defaults:
  device: cpu
  vars: {a: defaults, b: defaults}
  env: {DEFAULTS: "{kernel}"}
  forbid: nan
  check: {vars: {d: check}, timeout: 7, require: agree}
kernels:
  k:
    build: cc {flags} -DD={d} -o {out}
    run: "{out} {a} {b} {c} {d} {alg} {stage}"
    vars: {a: kernel, d: kernel}
    timeout: 9
    forbid: mismatch
experiments:
  e: {matrix: {kernel: k, flags: fused, alg: {reg: {vars: {c: axis}}}}}
"""


def test_later_layers_win_and_a_stage_block_wins_over_all(project):
    (cell,) = project.plan(LAYERS)
    check, timing = cell.runs["check"], cell.runs["timing"]
    assert timing.command[1:] == ("kernel", "flags", "axis", "kernel", "reg", "timing")
    assert check.command[1:] == ("kernel", "flags", "axis", "check", "reg", "check")
    assert (check.timeout, timing.timeout) == (7, 9)


def test_environments_merge_and_patterns_add_up(project):
    runs = project.plan(LAYERS)[0].runs
    assert runs["check"].env == {"DEFAULTS": "k", "FLAGS": "1"}
    assert runs["check"].patterns == (("agree", "fused"), ("mismatch", "nan"), ())
    assert runs["timing"].patterns.require == ()


def test_a_build_sees_neither_a_stages_variables_nor_env(project):
    build = project.plan(LAYERS)[0].build
    assert list(map(show_marks, build.commands[0])) == ["cc", "-O3", "-DA=b c", "-DD=kernel", "-o", "{out}"]
    assert build.env == {}


def test_a_batch_cell_gets_the_parameters_that_its_command_does_not_carry(project):
    (cell,) = project.plan("""
        datasets: {sizes: {items: {small: {n: 4, seed: 1}}}}
        kernels: {k: {device: cpu, batch: true, run: "./k {dataset.seed} {mode} {cells}", vars: {alpha: 0.5}}}
        experiments: {e: {matrix: {kernel: k, dataset: sizes, mode: fast, tile: 8}}}
    """)
    assert cell.runs["timing"].params == {"n": 4, "alpha": 0.5, "tile": 8}


def test_a_variable_never_hides_a_batch_cells_attribute(project):
    with pytest.raises(KernelsweepError, match="'n' is both a dataset attribute and"):
        project.plan("""
            datasets: {sizes: {items: {small: {n: 4}}}}
            kernels: {k: {device: cpu, batch: true, run: "./k {cells}", vars: {n: 5}}}
            experiments: {e: {matrix: {kernel: k, dataset: sizes}}}
        """)


def test_the_keys_of_a_mapped_axis_are_typed_as_written(project):
    cells = project.plan("""
        kernels: {k: {device: cpu, run: ./k}}
        experiments: {e: {matrix: {kernel: k, tile: {64: {}, "128": {}, 0.50: {}, on: {}}}}}
    """)
    assert [plan.cell.axes["tile"] for plan in cells] == [64, "128", 0.5, "on"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_reach_the_command_as_written(project, encoding):
    written = ["on", "no", "1.10", "1e-3", "010", "0x10", "1:30", "true", "é"]
    text = f"""x-host: &host {{device: cpu}}
kernels: {{k: {{<<: *host, run: "./k {{v}}"}}}}
experiments: {{e: {{matrix: {{kernel: k, v: [{", ".join(written)}]}}}}}}
"""
    project.write("config/config.yaml", "").write_text(text, encoding, newline="\r\n")
    assert [cell.runs["timing"].command[1] for cell in project.plan()] == written


def test_entries_may_be_named_like_yamls_booleans_and_numbers(project):
    cells = project.plan("""
        gpus: {no: {match: H100}}
        datasets: {on: {items: {010: {n: 1}}}}
        flags: {off: -O0, 1.1: -DOLD, 1.10: -DNEW}
        kernels: {yes: {run: "./k {gpu} {dataset} {flags}"}}
        experiments:
          1e-3:
            matrix: {kernel: yes, gpu: no, dataset: on, flags: [off, 1.1, 1.10], version: [1.1, 1.10]}
            exclude: {flags: 1.1}
            compare: {baseline: {flags: off, version: 1.10}, alpha: 1e-3}
    """)
    assert {plan.runs["timing"].command[1:] for plan in cells} == {("no", "010", "-O0"), ("no", "010", "-DNEW")}
    assert {(plan.cell.experiment, plan.cell.kernel) for plan in cells} == {("1e-3", "yes")}
    assert [plan.baselines[0].baseline for plan in cells] == [cells[1]] * 4


def test_one_value_stands_for_a_list_and_merged_keys_yield_to_own_and_earlier_ones(project):
    project.write("k.c", "")
    (listed,) = project.plan("""
        kernels: {k: {device: cpu, sources: [k.c], build: ["cc {sources} -o {out}"], run: "{out} 1", forbid: [nan]}}
        experiments: {e: {matrix: [{kernel: [k], n: [1]}], stages: [timing]}}
    """)
    (merged,) = project.plan("""
        x-first: &first {device: cpu, forbid: inf, sources: k.c}
        x-second: &second {device: cuda, build: "cc {sources} -o {out}", run: "{out} 1"}
        x-notes: {anything: [at, all], anything: again}
        kernels: {k: {<<: [*first, *second], forbid: nan}}
        experiments: {e: {matrix: {kernel: k, n: 1}, stages: timing}}
    """)
    assert {stage: run.key for stage, run in merged.runs.items()} == {"timing": listed.runs["timing"].key}


def test_a_shells_operator_in_quotes_is_a_word(project):
    (plan,) = project.plan("""
        kernels: {k: {device: cpu, run: "./k '|' \\"&&\\" a>b $(date)"}}
        experiments: {e: {matrix: {kernel: k}}}
    """)
    assert plan.runs["timing"].command == ("./k", "|", "&&", "a>b", "$(date)")


def test_cells_with_caches_of_their_own_do_not_share_a_process(project):
    cells = project.plan("""
        defaults: {batch: true, run: "./k {cells}", env: {CACHE: "{cache}"}}
        kernels: {k: {}}
        flags: {a: -a, b: -b}
        experiments: {e: {matrix: {kernel: k, flags: [a, b], n: [1, 2]}}}
    """)
    runs = [plan.runs["timing"] for plan in cells]
    assert len({run.cache.key for run in runs}) == len({(run.process, run.cache.key) for run in runs}) == 2
    assert len({run.process for run in runs}) == 2


def test_the_published_schema_is_current_and_accepts_our_configs():
    schema = json.loads((REPOSITORY / "workflow/schemas/config.schema.json").read_text())
    assert schema == config_schema(), "run: make schema"
    validator = jsonschema.Draft202012Validator(schema)
    for pattern in ("config/config.yaml", "template/config/config.yaml", "examples/*/config/config.yaml"):
        for path in REPOSITORY.glob(pattern):
            validator.validate(read_document(path).content)
    jsonschema.validate(yaml.safe_load(LAYERS), schema)
    with pytest.raises(jsonschema.ValidationError):
        validator.validate(yaml.safe_load(LAYERS.replace("timeout", "timout")))


@pytest.mark.parametrize(
    ("written", "command"), [("TRUE", ("./k",)), ("./tune", ("./tune",)), ("False", None), ("null", None)]
)
def test_prime_is_a_switch_or_a_command(project, written, command):
    (plan,) = project.plan(
        f"kernels: {{k: {{run: ./k, prime: {written}}}}}\nexperiments: {{e: {{matrix: {{kernel: k}}}}}}"
    )
    prime = plan.runs["timing"].prime
    assert (prime and prime.command) == command
