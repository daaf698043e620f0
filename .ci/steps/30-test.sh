#!/usr/bin/env bash
# Runs the quick tests, and then the rest with the kernels that those compiled.
source .ci/lib.sh

export SSA_TEST_CACHE=$SCRATCH/kernels
make test
make test-all ONLY=long
