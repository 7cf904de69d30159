localrules:
    parse,
    summary,


rule parse:
    """Turn one raw file into Parquet. Raw files never change, so once is enough."""
    input:
        ancient("results/raw/{stage}/{batch}.jsonl"),
        plan.before_parsing,
    output:
        "results/parts/{stage}/{batch}.records.parquet",
        "results/parts/{stage}/{batch}.details.parquet",
    log:
        "results/logs/parse/{stage}-{batch}.log",
    conda:
        "../envs/kernelsweep.yaml"
    params:
        python=PYTHON,
        script=SCRIPTS / "parse.py",
    message:
        "parse: {wildcards.stage}/{wildcards.batch}"
    shell:
        "{params.python} {params.script:q} {wildcards.stage}/{wildcards.batch:q} > {log:q} 2>&1"


rule summary:
    """Join the plan with the newest result for each key."""
    input:
        plan.summary,
    output:
        "results/summary.parquet",
        "results/summary.txt",
        "results/comparisons.parquet",
        "results/samples.parquet",
        "results/launches.parquet",
        "results/advice.parquet",
        "results/activities.parquet",
        "results/categories.parquet",
    log:
        "results/logs/summary.log",
    conda:
        "../envs/kernelsweep.yaml"
    params:
        python=PYTHON,
        script=SCRIPTS / "summarise.py",
    message:
        "summary"
    shell:
        "{params.python} {params.script:q} > {log:q} 2>&1"
