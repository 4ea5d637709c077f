# Snakemake reads this profile at every start.
keep-going: true # a failure affects only the jobs that depend on it
scheduler: greedy # the default solves an integer program before each job
rerun-triggers: [mtime] # the plan says what is out of date: see docs/architecture.md
max-checksum-file-size: 0 # planning has already hashed the files
nolock: true # the run holds its own lock, which is released however the process ends
# Outputs are written atomically, so a failed or killed job leaves nothing to delete.
keep-incomplete: true
ignore-incomplete: true
