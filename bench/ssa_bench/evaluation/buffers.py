"""Raw output through device, pinned and managed memory, after Choi, You, Kim, Yeom and Kim."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator

from ssa_bench.evaluation.subject import Subject
from ssa_bench.results import Measurement, Result

KINDS = ("device", "pinned", "managed")
_TIMEOUT_SECONDS = 120


def measure(subject: Subject) -> Iterator[Result]:
    digests: set[str] = set()
    for kind in KINDS:
        yield from subject.bench.step(f"buffers.{kind}", _probe, subject, kind, digests)


def _probe(subject: Subject, kind: str, digests: set[str]) -> Iterator[Measurement]:
    subject.bench.require("cuda")
    module, cache = "ssa_bench.evaluation.buffer_probe", subject.bench.scratch / "cache"
    command = [sys.executable, "-m", module, kind, str(cache), str(subject.bench.pace.repeats)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS)
    if done.returncode:
        raise RuntimeError(f"status {done.returncode}: {done.stderr.strip()[-1000:]}")
    found = json.loads(done.stdout)
    digests.add(found.pop("digest"))
    if len(digests) > 1:
        raise RuntimeError("the samples differ from those through other memory")

    output = f"{found['output_bytes'] / 1e6:.0f} MB of raw output"
    for name, method in (("time", "until the host holds it in order"), ("kernel_time", "written")):
        milliseconds = 1e3 * statistics.median(found[name])
        yield Measurement(name, milliseconds, "ms", f"{output}, {method}; median")
    method = f"the growth of the GPU's and the host's memory together, for {output}"
    yield Measurement("memory", found["total_bytes"] / 1e6, "MB", method, details=found)
