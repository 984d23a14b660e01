#!/usr/bin/env bash
# With framesift on the PATH of every node:
#   sbatch cluster/slurm.sh run s3://my-bucket/footage --out s3://my-bucket/results
#SBATCH --job-name=framesift
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=64G
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail

# Other users share this network, so Ray admits only those who know this job's token.
RAY_AUTH_TOKEN=$(head -c 32 /dev/urandom | sha256sum | cut -d ' ' -f 1)
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address="${nodes[0]}:$port"

# From Slurm 22.05 on, srun may not inherit --cpus-per-task.
start_node() {
  srun --overlap --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" \
    ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}

start_node "${nodes[0]}" --head --port="$port" --include-dashboard=false
for _ in {1..60}; do
  ray health-check --address="$address" 2> /dev/null && break
  sleep 2
done
for node in "${nodes[@]:1}"; do
  start_node "$node" --address="$address"
done

# Nodes that come up later join the running job. Slurm ends them all when this script ends.
framesift "$@" --address "$address"
