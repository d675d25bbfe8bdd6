#!/usr/bin/env bash
# Every GPU figure, on any CUDA machine. In a clone, after `pip install -e ".[dev]"`:
#     bash experiments/gpu.sh [FOLDER]
# The same command goes on after a stop. Each run's figures are in its results.json.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:-runs/gpu}
base="--model albert/albert-base-v2 --preset paper"

train() { python train.py --device cuda --resume --out "$out/$1" "${@:2}"; }

NANOMRC_TEST_DEVICE=cuda python -m pytest tests/test_gpu.py
train default-multitask
train default-mskdts --mode mskdts
python -m experiments.bench --device cuda --compile --tuning "$out/tuning.json" --json "$out/bench.json"

# Wan: DREAM alone, and then with RACE.
train dream $base --lr 2e-5 --epochs 4 --eval-every 250 --data dream
train dream-race $base --lr 2e-5 --epochs 2 --data dream race
python eval.py --compare "$out/dream-race" --against "$out/dream" --split test

# Yu et al., on all of MultiRC.
train multirc $base --mode mskdts --data multirc --batch-size 16 --eval-every 100 \
  --refresh-every 50 --disc-samples 1000 --seed 1 2 3 4 5
python eval.py --compare "$out/multirc" --against "$out/multirc/control"
