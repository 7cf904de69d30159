rule timing:
    """Time cells against their baselines, in shuffled blocks of fresh processes."""
    input:
        lambda wildcards: plan.before("timing", wildcards.batch),
    output:
        "results/work/jobs/timing/{batch}.done",
    log:
        "results/logs/timing/{batch}.log",
    conda:
        "../envs/kernelsweep.yaml"
    threads: lambda wildcards: plan.timing_threads(wildcards.batch)
    params:
        python=PYTHON,
        title=lambda wildcards: plan.describe("timing", wildcards.batch),
    message:
        "{params.title}"
    shell:
        "{params.python} -P -m kernelsweep.stages timing/{wildcards.batch:q} > {log:q} 2>&1"
