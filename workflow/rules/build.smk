rule build:
    """Build programs, generated datasets and the CUPTI tracer."""
    input:
        lambda wildcards: plan.before("build", wildcards.batch),
    output:
        "results/work/jobs/build/{batch}.done",
    log:
        "results/logs/build/{batch}.log",
    conda:
        "../envs/kernelsweep.yaml"
    params:
        python=PYTHON,
        title=lambda wildcards: plan.describe("build", wildcards.batch),
    message:
        "{params.title}"
    shell:
        "{params.python} -P -m kernelsweep.stages build/{wildcards.batch:q} > {log:q} 2>&1"
