#!/usr/bin/env bash
# Every GPU figure that docs/speed.md lacks. Give DREAM's and RACE's paths, or they are downloaded.
set -euo pipefail
here=$(dirname "$0") dream=${1:-dream} race=${2:-race}

python "$here/bench.py" --device cuda --data "$dream" --json "$here/results/bench-dream-gpu.json"
python "$here/bench.py" --device cuda --data "$race" --json "$here/results/bench-race-gpu.json"
python "$here/../train.py" --device cuda --data "$dream" --preset paper --model albert/albert-base-v2
python "$here/big_step.py" --device cuda --data "$dream" --activation-checkpointing
