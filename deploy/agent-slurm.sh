#!/bin/bash
#SBATCH --job-name=holdpace-agent
#SBATCH --nodes=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=02:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --dependency=singleton

# Takes at most one job. Arguments go to the agent: sbatch agent-slurm.sh --device hip --testbed mi250
set -euo pipefail

# Read here and not before sbatch, which would store the token with the job.
set -a
# shellcheck source=/dev/null
source "${AGENT_ENV:-$HOME/.config/holdpace/agent.env}"
set +a

# With exec, the agent itself gets the signal before the time limit, and hands its job back.
exec holdpace agent --once --device cuda --no-forks "$@"
