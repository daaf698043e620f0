#!/usr/bin/env bash
# Runs silent links and long calls in real time. It mostly sleeps.
source .ci/lib.sh

.venv/bin/python -m tests.link
