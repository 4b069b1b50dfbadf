#!/bin/bash
# On each node, one core for a stager and the rest for the application.
#   sbatch per-node.sbatch ./app ARGUMENT...
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
# With --mem instead, the first step would take all of it, and the second would wait.
#SBATCH --mem-per-cpu=2G
#SBATCH --time=30
# Ends the application early enough for the stagers to store what they hold.
#SBATCH --signal=TERM@120

ranks_per_node=$((SLURM_NTASKS_PER_NODE - 1))
ranks=$((SLURM_JOB_NUM_NODES * ranks_per_node))

# The stagers' srun takes its number of tasks from here.
export SLURM_NTASKS=$SLURM_JOB_NUM_NODES SLURM_NPROCS=$SLURM_JOB_NUM_NODES
exec ds run -c per-node.toml -- \
  srun --exact --ntasks=$ranks --ntasks-per-node=$ranks_per_node --distribution=block "$@"
