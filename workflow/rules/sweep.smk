# A user's Snakefile includes this file, and so shares its names and any global setting.

from snakemake.utils import min_version

from kernelsweep.snakemake.rule_inputs import RuleInputs

min_version("9.27")

sweep_plan = RuleInputs(workflow)


rule sweep:
    """The summary, every figure and table, and the report."""
    input:
        "results/summary.parquet",
        sweep_plan.everything,


include: "build.smk"
include: "check.smk"
include: "timing.smk"
include: "profile.smk"
include: "trace.smk"
include: "tune.smk"
include: "analysis.smk"
include: "presentation.smk"


onstart:
    sweep_plan.start()


onsuccess:
    sweep_plan.finish()


onerror:
    sweep_plan.fail()
