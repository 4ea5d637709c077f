# Add your site's settings on the command line: --default-resources slurm_account=... slurm_partition=...
executor: slurm
slurm-pass-command-as-script: true # otherwise a shell expands $ in paths, inside sbatch --wrap
jobs: 100
retries: 2 # each with twice the memory and time
latency-wait: 60
local-cores: 2
