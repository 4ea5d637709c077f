rule download:
    """Download a pinned source and verify its checksum, with epicurves.io.download."""
    input:
        declare_inputs("download"),
    output:
        declare_output("downloads/{name}"),
        declare_manifest("download"),
    log:
        declare_log("download"),
    wildcard_constraints:
        name=build_name_pattern("download"),
    localrule: True
    conda:
        JOB_ENVIRONMENT
    threads: 0  # it is limited by the network, so several run at once
    params:
        job=declare_job_arguments("download"),
    shell:
        RUN_SCRIPT


rule read:
    """Read raw files into long tables, with scripts/read.py."""
    input:
        declare_inputs("read"),
    output:
        declare_manifest("read"),
        **declare_tables("datasets/{name}/read", "read"),
    log:
        declare_log("read"),
    wildcard_constraints:
        name=build_name_pattern("read"),
    priority: 2
    group:
        "dataset"
    conda:
        JOB_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=declare_resource("mem_mb", "read"),
        runtime=declare_resource("runtime", "read"),
    params:
        job=declare_job_arguments("read"),
    shell:
        RUN_SCRIPT


rule scale:
    """Check a dataset and derive its incident and cumulative counts, with scripts/scale.py."""
    input:
        declare_inputs("scale"),
    output:
        declare_manifest("scale"),
        **declare_tables("datasets/{name}", "scale"),
    log:
        declare_log("scale"),
    wildcard_constraints:
        name=build_name_pattern("scale"),
    priority: 2
    group:
        "dataset"
    conda:
        JOB_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=declare_resource("mem_mb", "scale"),
        runtime=declare_resource("runtime", "scale"),
    params:
        job=declare_job_arguments("scale"),
    shell:
        RUN_SCRIPT
