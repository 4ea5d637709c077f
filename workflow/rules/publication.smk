if RUN.list_jobs("claims"):

    rule claims:
        """Compare each published value with the result, with scripts/claims.py."""
        input:
            declare_inputs("claims", "all"),
        output:
            [declare_report_output(path, "Report") for path in RUN.get_job("claims", "all").outputs],
            declare_manifest("claims", "all"),
        log:
            declare_log("claims", "all"),
        localrule: True
        conda:
            JOB_ENVIRONMENT
        threads: 1
        params:
            job=declare_job_arguments("claims", "all"),
        shell:
            RUN_SCRIPT


rule report:
    """Render the report and record its provenance, with scripts/report.py."""
    input:
        declare_inputs("report", "all"),
    output:
        [declare_report_output(path, "Report") for path in RUN.get_job("report", "all").outputs],
        declare_manifest("report", "all"),
    log:
        declare_log("report", "all"),
    conda:
        JOB_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=declare_resource("mem_mb", "report", "all"),
        runtime=declare_resource("runtime", "report", "all"),
    params:
        job=declare_job_arguments("report", "all"),
    shell:
        RUN_SCRIPT
