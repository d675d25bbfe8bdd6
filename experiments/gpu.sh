#!/usr/bin/env bash
# The papers' main rows on a CUDA machine, the cheapest first. After `pip install -e ".[dev]"`:
#     bash experiments/gpu.sh [FOLDER [FLAGS FOR train.py]]
# The same command goes on after a stop. FOLDER/tables.md is written again after each line.
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:-runs/gpu}
flags=("${@:2}")
device=${DEVICE:-cuda}
rows() {
  python -m experiments.tables --preset paper --work "$out" --results "$out" --device "$device" \
    "$@" "${flags[@]}"
}

rows --grids dream --systems duma --seeds 1
rows --grids multirc --systems teacher student distilled control --seeds 1 2 3
rows --grids dream --systems duma cls --seeds 1 2 3
if [ -d data/reco ]; then rows --grids reco --systems teacher student distilled control --seeds 1 2 3; fi
rows --grids dream --systems multitask --seeds 1 2 3

NANOMRC_TEST_DEVICE=$device python -m pytest tests/test_gpu.py
python -m experiments.bench --device "$device" --json "$out/bench.json" ${BENCH:---size 480}
