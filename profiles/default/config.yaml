cores: 1
scheduler: greedy
keep-going: true
rerun-incomplete: true
# The planner decides what is measured again. Snakemake only compares the plan file's date.
rerun-triggers: [mtime]
# kernelsweep takes a lock of its own, which a kill cannot leave behind.
nolock: true
show-failed-logs: true
# Each job has a one-line message. Its reason would list every input file.
quiet: [reason]
