rule build:
    """Build programs and generated datasets."""
    input:
        lambda wildcards: sweep_plan.before("build", wildcards.batch),
    output:
        "results/work/jobs/build/{batch}.done",
    log:
        "results/logs/build/{batch}.log",
    wildcard_constraints:
        batch="[^/]+",
    conda:
        "../envs/kernelsweep.yaml"
    params:
        python=sweep_plan.python,
        title=lambda wildcards: sweep_plan.describe("build", wildcards.batch),
    message:
        "{params.title}"
    shell:
        "{params.python} -P -m kernelsweep.stages build/{wildcards.batch:q} > {log:q} 2>&1"
