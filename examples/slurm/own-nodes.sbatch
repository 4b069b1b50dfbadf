#!/bin/bash
# Stagers on the first two nodes, and the application on the rest.
#   sbatch own-nodes.sbatch ./app ARGUMENT...
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=4
#SBATCH --exclusive
#SBATCH --time=30
# Ends the application early enough for the stagers to store what they hold.
#SBATCH --signal=TERM@120

stagers=2
nodes=$((SLURM_JOB_NUM_NODES - stagers))

exec ds run -c own-nodes.toml --stagers $stagers -- \
  srun --relative=$stagers --nodes=$nodes --ntasks=$((nodes * SLURM_NTASKS_PER_NODE)) "$@"
