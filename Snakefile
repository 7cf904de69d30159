include: "workflow/Snakefile"


# An included file's rules cannot be the default target.
rule default:
    default_target: True
    input:
        rules.all.input,
