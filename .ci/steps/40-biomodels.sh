#!/usr/bin/env bash
# Loads a seeded sample of BioModels, and compares another with libRoadRunner's ODE solutions.
source .ci/lib.sh

"$UV" pip install --quiet --python .venv --no-deps --target "$SCRATCH" 'libroadrunner>=2.8'
PYTHONPATH=$SCRATCH .venv/bin/pytest tests/conformance/biomodels
