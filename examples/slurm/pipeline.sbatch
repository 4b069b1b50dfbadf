#!/bin/bash
# A stager on the first node, a pipeline's workers on the second, and the application on the rest.
#   sbatch pipeline.sbatch ./app ARGUMENT...
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
# With --mem instead, the first worker would take all of it, and the others would wait.
#SBATCH --mem-per-cpu=2G
#SBATCH --time=30

nodes=$((SLURM_JOB_NUM_NODES - 2))

exec ds run -c pipeline.toml -- \
  srun --relative=2 --nodes=$nodes --ntasks=$((nodes * SLURM_NTASKS_PER_NODE)) "$@"
