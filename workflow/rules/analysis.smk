localrules:
    parse,
    summary,


rule parse:
    """Turn each new raw file into Parquet parts. It comes last, so that it takes no CPU time from a timing."""
    input:
        sweep_plan.parse,
    output:
        "results/work/parts.json",
    log:
        "results/logs/parse.log",
    conda:
        "../envs/kernelsweep.yaml"
    params:
        python=sweep_plan.python,
        script=sweep_plan.scripts / "parse.py",
        options=sweep_plan.parse_options,
    message:
        "parse"
    shell:
        "{params.python} {params.script:q} {params.options} > {log:q} 2>&1"


rule summary:
    """Join the plan with the newest result for each key."""
    input:
        sweep_plan.summary,
    output:
        "results/summary.parquet",
        "results/summary.txt",
        "results/comparisons.parquet",
        "results/samples.parquet",
        "results/launches.parquet",
        "results/advice.parquet",
        "results/activities.parquet",
        "results/categories.parquet",
        "results/commands.parquet",
        "results/best.parquet",
        "results/source_lines.parquet",
        "results/machine_code.parquet",
    log:
        "results/logs/summary.log",
    conda:
        "../envs/kernelsweep.yaml"
    params:
        python=sweep_plan.python,
        script=sweep_plan.scripts / "summarise.py",
    message:
        "summary"
    shell:
        "{params.python} {params.script:q} > {log:q} 2>&1"
