rule scatter:
    """Run one chunk of an analysis, with `create_tasks` of its method's scripts/METHOD.py."""
    input:
        declare_inputs("scatter"),
    output:
        declare_manifest("scatter"),
    log:
        declare_log("scatter"),
    wildcard_constraints:
        name=build_name_pattern("scatter"),
    priority: 1
    conda:
        JOB_ENVIRONMENT
    threads: 1
    resources:
        mem_mb=declare_resource("mem_mb", "scatter"),
        runtime=declare_resource("runtime", "scatter"),
    params:
        job=declare_job_arguments("scatter"),
    shell:
        RUN_SCRIPT


# One rule for each method that the study uses, named as its script is: the rule fpca runs scripts/fpca.py.
for method in dict.fromkeys(job.rule for job in RUN.list_jobs("fit")):

    rule:
        """Fit an analysis, with scripts/{method}.py."""
        name:
            method
        input:
            declare_inputs("fit"),
        output:
            declare_manifest("fit"),
            **declare_tables("analyses/{name}", method),
        log:
            declare_log("fit"),
        wildcard_constraints:
            name=build_name_pattern(method),
        priority: 1  # fits take longest, so they start before draw jobs
        group:
            "analysis-{name}"
        conda:
            JOB_ENVIRONMENT
        threads: 1
        resources:
            mem_mb=declare_resource("mem_mb", "fit"),
            runtime=declare_resource("runtime", "fit"),
        params:
            job=declare_job_arguments("fit"),
        shell:
            RUN_SCRIPT

    fill_method_docstrings(method)


# One rule for each analysis, because the exhibits among its outputs differ.
for draw_job in RUN.list_jobs("draw"):

    rule:
        """Write the findings, figures, printed tables and exhibits of an analysis, with scripts/draw.py."""
        name:
            draw_job.rule
        input:
            declare_inputs("draw", draw_job.name),
        output:
            [
                declare_report_output(path, "Exhibits" if path.startswith("exhibits") else draw_job.name)
                for path in draw_job.outputs
            ],
            declare_manifest("draw", draw_job.name),
        log:
            declare_log("draw", draw_job.name),
        group:
            f"analysis-{draw_job.name}"
        conda:
            JOB_ENVIRONMENT
        threads: 1
        resources:
            mem_mb=declare_resource("mem_mb", "draw", draw_job.name),
            runtime=declare_resource("runtime", "draw", draw_job.name),
        params:
            job=declare_job_arguments("draw", draw_job.name),
        shell:
            RUN_SCRIPT
