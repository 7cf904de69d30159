rule profile:
    """Read hardware counters with Nsight Compute."""
    input:
        lambda wildcards: plan.before("profile", wildcards.batch),
    output:
        "results/work/jobs/profile/{batch}.done",
    log:
        "results/logs/profile/{batch}.log",
    conda:
        "../envs/kernelsweep.yaml"
    params:
        python=PYTHON,
        title=lambda wildcards: plan.describe("profile", wildcards.batch),
    message:
        "{params.title}"
    shell:
        "{params.python} -P -m kernelsweep.stages profile/{wildcards.batch:q} > {log:q} 2>&1"
