#!/usr/bin/env bash
# Runs the main job from a built wheel, under the oldest Python and the Antimony that Arm has.
source .ci/lib.sh

python=$(python310)
"$UV" build --quiet --out-dir "$SCRATCH/dist"
wheel=$(echo "$SCRATCH"/dist/*.whl)
"$UV" venv --quiet --python "$python" "$SCRATCH/venv"
"$UV" pip install --quiet --python "$SCRATCH/venv" "$wheel" 'antimony==2.14.*'
run_main_job "$SCRATCH/venv"
