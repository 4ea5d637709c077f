# `snakemake --cores all` runs the study in config.yaml. For another: `--config study=example out=DIR`.
# Each rule's docstring names the module in scripts/ that computes its outputs.
from epicurves.pipeline.run import open_run

RUN = open_run(config, workflow.basedir)


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/analyses.smk"
include: "workflow/rules/publication.smk"


rule all:
    """The report and everything that it depends on."""
    default_target: True
    input:
        list_stage_outputs("report"),


rule datasets:
    """Every dataset, read and checked."""
    input:
        list_stage_outputs("scale"),


rule fits:
    """The tables of every analysis."""
    input:
        list_stage_outputs("fit"),


rule exhibits:
    """The figures and tables that the study names."""
    input:
        list_exhibit_outputs(),


onstart:
    handle_start()


onerror:
    handle_failure()
