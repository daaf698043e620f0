#!/usr/bin/env bash
# Holds this commit to each one in tests/release/releases.txt. It needs the history.
source .ci/lib.sh

make release-check
