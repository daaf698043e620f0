#!/usr/bin/env bash
# Makes the largest calls under a cap of 1 GB. It fails if the daemon passes that, or dies.
source .ci/lib.sh

.venv/bin/ssa-bench run --quick memory.cap
