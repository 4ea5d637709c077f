"""The command line, the study file, the method registry and the Snakemake jobs."""
