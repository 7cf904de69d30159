rule tune:
    """Search for the best cells of tuned experiments, building and measuring each round before choosing the next."""
    input:
        lambda wildcards: sweep_plan.before("tune", wildcards.batch),
    output:
        "results/work/jobs/tune/{batch}.done",
    log:
        "results/logs/tune/{batch}.log",
    wildcard_constraints:
        batch="[^/]+",
    conda:
        "../envs/kernelsweep.yaml"
    threads: lambda wildcards: sweep_plan.tuning_threads(wildcards.batch)
    params:
        python=sweep_plan.python,
        title=lambda wildcards: sweep_plan.describe("tune", wildcards.batch),
    message:
        "{params.title}"
    shell:
        "{params.python} -P -m kernelsweep.tuning tune/{wildcards.batch:q} {threads} > {log:q} 2>&1"
