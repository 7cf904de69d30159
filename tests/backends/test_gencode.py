"""{gpu.gencode}, and the builds that need it."""

import re

import pytest

from kernelsweep.backends.nvidia.nvcc import gencode, wrong_target_remedy
from kernelsweep.errors import KernelsweepError
from projects import REPOSITORY

WRONG_TARGET = "ptxas k.ptx, line 20; error   : Instruction 'tcgen05.fence' not supported on .target '{}'"
IN_A_WRAPPER = (
    "ptxas fatal   : Unresolved extern function "
    "'__cuda_ptx_tcgen05_fence_before_thread_sync_is_not_supported_before_SM_100a_SM_101a__'"
)


def build_command(project, arch, build="nvcc {gpu.gencode} -o {out}", **settings):
    kernels = {"k": {"build": build, "run": "{out}", **settings}}
    experiments = {"e": {"matrix": {"kernel": "k"}}}
    (cell,) = project.plan({"gpus": {"g": {"arch": arch}}, "kernels": kernels, "experiments": experiments})
    return cell.runs["timing"].build.commands[0]


@pytest.mark.parametrize(
    ("arch", "target"),
    [("sm_70", "70"), ("sm_89", "89"), ("sm_90", "90a"), ("sm_90a", "90a"), ("sm_100", "100a"), ("sm_100f", "100f")],
)
def test_it_is_two_words_for_the_gpu_with_its_own_instructions(project, arch, target):
    assert build_command(project, arch)[1:3] == ("-gencode", f"arch=compute_{target},code=sm_{target}")


@pytest.mark.parametrize("build", ["make 'FLAGS={gpu.gencode} {gpu.arch}'", "sh -c 'nvcc {gpu.gencode} {gpu.arch}'"])
def test_it_fits_inside_a_word_and_leaves_the_arch_alone(project, build):
    assert build_command(project, "sm_120", f"{build} {{out}}")[-2].endswith(
        "-gencode arch=compute_120a,code=sm_120a sm_120"
    )


@pytest.mark.parametrize(("arch", "settings"), [("native", {}), ("sm_90", {"device": "cpu"})])
def test_it_needs_a_gpu_with_a_numbered_arch(project, arch, settings):
    with pytest.raises(
        KernelsweepError, match=r"\{gpu.gencode\} has no value here. It needs a GPU whose arch has the form"
    ):
        build_command(project, arch, **settings)


@pytest.mark.parametrize(
    ("options", "log", "is_named"),
    [
        (["-arch=sm_100"], WRONG_TARGET.format("sm_100"), True),
        ([], WRONG_TARGET.format("sm_75"), True),
        ([*gencode("sm_100"), "-arch=sm_100"], WRONG_TARGET.format("sm_100"), True),
        (["-arch=sm_100"], IN_A_WRAPPER, True),
        # These GPUs do not have the instruction.
        (gencode("sm_80"), WRONG_TARGET.format("sm_80"), False),
        (gencode("sm_90"), WRONG_TARGET.format("sm_90a"), False),
        (gencode("sm_90"), IN_A_WRAPPER, False),
        (["-arch=sm_90"], 'k.cu(1): error: identifier "oops" is undefined', False),
    ],
)
def test_a_failure_names_it_only_where_it_may_help(options, log, is_named):
    assert ("{gpu.gencode}" in (wrong_target_remedy(" ".join(options), log) or "")) == is_named


@pytest.mark.nvcc
def test_wgmma_compiles_with_it_and_a_build_without_it_says_so(project):
    project.add_program("wgmma.cu")
    project.configure("""
        gpus: {h100: {arch: sm_90}}
        defaults: {sources: wgmma.cu, run: "{out}"}
        kernels:
          own: {build: "nvcc -cubin {gpu.gencode} {sources} -o {out}"}
          plain: {build: "nvcc -cubin -arch={gpu.arch} {sources} -o {out}"}
        experiments: {e: {matrix: {kernel: [own, plain]}}}
    """)
    project.run()
    own, plain = project.table()
    assert (own["build_status"], own["shared_memory_bytes"], plain["build_status"]) == ("ok", 2304, "failed")
    assert re.search(r"'wgmma.fence' not supported on .target 'sm_90'\. .* give nvcc \{gpu.gencode\}", plain["reason"])


def test_the_template_and_the_examples_build_with_it():
    configs = [*REPOSITORY.glob("examples/*/config/config.yaml"), REPOSITORY / "template/config/config.yaml"]
    with_nvcc = [path for path in configs if re.search("nvcc ", path.read_text())]
    assert len(with_nvcc) > 5
    assert [path for path in with_nvcc if "{gpu.gencode}" not in path.read_text()] == []


def test_ci_compiles_against_the_oldest_and_newest_cuda_of_the_manual():
    rows = re.findall(r"^\| (1\d\.\d.*?) \| (?:Run|Checked)", (REPOSITORY / "docs/compatibility.md").read_text(), re.M)
    script = (REPOSITORY / ".ci/compile_against_cuda.py").read_text()
    assert f'OLDEST, NEWEST = "{rows[0].split()[0]}", "{rows[-1].split()[-1]}"' in script
