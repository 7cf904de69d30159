rule check:
    """Run each cell's check."""
    input:
        lambda wildcards: plan.before("check", wildcards.batch),
    output:
        "results/work/jobs/check/{batch}.done",
    log:
        "results/logs/check/{batch}.log",
    conda:
        "../envs/kernelsweep.yaml"
    params:
        python=PYTHON,
        title=lambda wildcards: plan.describe("check", wildcards.batch),
    message:
        "{params.title}"
    shell:
        "{params.python} -P -m kernelsweep.stages check/{wildcards.batch:q} > {log:q} 2>&1"
