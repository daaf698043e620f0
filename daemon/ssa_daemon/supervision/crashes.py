"""Finds out how the last run ended, and refuses a request that was in flight at two crashes.

All of this holds for one boot: after a power cut the files are stale, and nobody is to blame.
"""

from __future__ import annotations

import faulthandler
import hashlib
import math
import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from prometheus_client import Counter as CounterMetric
from prometheus_client import Gauge
from pydantic import BaseModel, ValidationError

from ssa_daemon.errors import CrashedError, StartError
from ssa_daemon.logs import log
from ssa_daemon.supervision.in_flight import MARK_BYTES, InFlight, read_marks
from ssa_kernels import BUILD_ID

_CRASHES = CounterMetric(
    "ssa_crashes_total", "Runs that ended without an orderly stop, since boot.", ["cause"]
)
_REFUSED = Gauge(
    "ssa_crash_refused_requests", "Requests now refused for being in flight at two crashes."
)

_CAUSES = ("fault", "out_of_memory", "killed")
_STRIKES = 2
_MAX_SUSPECTS = 1000
_MAX_TRACE_CHARACTERS = 8000
_EXPERIMENT, _OTHER = b"E", b"-"


def mark_of(method: bytes, identity: bytes, *, is_experiment: bool) -> bytes:
    digest = hashlib.blake2s(method, digest_size=MARK_BYTES - 1)
    digest.update(identity)
    return (_EXPERIMENT if is_experiment else _OTHER) + digest.digest()


class _Suspect(BaseModel):
    strikes: int
    last_at: float
    """On the monotonic clock, which all processes of one boot share."""


class _History(BaseModel):
    epoch: str
    """The boot and the build. Another build may have mended the fault."""
    is_running: bool = False
    oom_kills: int = 0
    crashes: Counter[str] = Counter()
    suspects: dict[str, _Suspect] = {}
    """By their marks in hexadecimal, the oldest first."""


class Crashes:
    def __init__(self, directory: Path, trace: TextIO, refuse_seconds: float) -> None:
        self._path = directory / "history.json"
        self._trace = trace
        self._refuse_seconds = refuse_seconds
        self._lock = threading.Lock()
        self._history = history = _read_history(self._path)
        oom_kills = _count_oom_kills()
        if history.is_running:
            self._judge(read_marks(directory / "in-flight"), oom_kills > history.oom_kills)
        self.in_flight = InFlight(directory / "in-flight")
        trace.truncate(0)
        history.is_running, history.oom_kills = True, oom_kills
        self._save()
        for cause in _CAUSES:
            _CRASHES.labels(cause).inc(history.crashes[cause])
        _REFUSED.set_function(
            lambda: sum(self._seconds_left(each) > 0 for each in history.suspects.copy().values())
        )

    def check(self, mark: bytes) -> None:
        suspect = self._history.suspects.get(mark.hex())
        if suspect and (seconds := self._seconds_left(suspect)) > 0:
            raise CrashedError(
                f"this request was in flight at {suspect.strikes} crashes of the daemon and may "
                f"be their cause, so it is refused for {math.ceil(seconds)} s more; other "
                "requests are served, and the daemon's log describes the crashes"
            )

    def acquit(self, mark: bytes) -> None:
        """The request was served, and the daemon lives."""
        if self._history.suspects.pop(mark.hex(), None):
            self._save()

    def record_fault(self, why: str) -> None:
        """Leaves what a fatal signal would: the cause, and where each thread was."""
        with suppress(OSError):
            print(why, file=self._trace, flush=True)
            faulthandler.dump_traceback(self._trace)

    def close(self) -> None:
        self._history.is_running = False
        self._save()

    def _seconds_left(self, suspect: _Suspect) -> float:
        is_refused = suspect.strikes >= _STRIKES
        return suspect.last_at + self._refuse_seconds - time.monotonic() if is_refused else 0.0

    def _judge(self, marks: set[bytes], was_out_of_memory: bool) -> None:
        history = self._history
        self._trace.seek(0)
        trace = self._trace.read(_MAX_TRACE_CHARACTERS)
        cause = "fault" if trace else "out_of_memory" if was_out_of_memory else "killed"
        history.crashes[cause] += 1
        steps = {mark for mark in marks if mark.startswith(_EXPERIMENT)}
        refused = self._strike(marks - steps)
        # An experiment is blamed last. Its client retries at once, as does the culprit's.
        if cause != "killed" and not refused:
            refused = self._strike(steps)
        history.suspects = dict(list(history.suspects.items())[-_MAX_SUSPECTS:])
        log.error(
            "the last run crashed", cause=cause, in_flight=len(marks), refused=refused, trace=trace
        )

    def _strike(self, marks: set[bytes]) -> int:
        """Returns how many of them are now refused."""
        suspects, refused = self._history.suspects, 0
        for key in map(bytes.hex, marks):
            strikes = suspects.pop(key).strikes + 1 if key in suspects else 1
            suspects[key] = _Suspect(strikes=strikes, last_at=time.monotonic())
            refused += strikes >= _STRIKES
        return refused

    def _save(self) -> None:
        staged = self._path.with_suffix(".new")
        try:
            with self._lock:
                staged.write_text(self._history.model_dump_json(), "utf-8")
                staged.replace(self._path)
        except OSError as error:
            log.warning("the history of crashes could not be saved", why=str(error))


@contextmanager
def open_crashes(state_dir: Path, refuse_seconds: float) -> Iterator[Crashes]:
    directory = state_dir / "crashes"
    with ExitStack() as stack:
        try:
            directory.mkdir(exist_ok=True)
            path = directory / "trace.txt"
            trace = stack.enter_context(path.open("a+", encoding="utf-8", errors="replace"))
            crashes = Crashes(directory, trace, refuse_seconds)
        except OSError as error:
            raise StartError(f"cannot use the state directory {state_dir}: {error}") from None
        stack.callback(crashes.close)
        faulthandler.enable(trace)
        stack.callback(faulthandler.enable)
        yield crashes


def _read_history(path: Path) -> _History:
    epoch = f"{_read_proc('sys/kernel/random/boot_id').strip()} {BUILD_ID}"
    with suppress(FileNotFoundError, ValidationError):
        history = _History.model_validate_json(path.read_bytes())
        if history.epoch == epoch:
            return history
    return _History(epoch=epoch)


def _count_oom_kills() -> int:
    """On the whole machine. Nothing else tells the kernel's SIGKILL from an operator's."""
    found = re.search(r"^oom_kill (\d+)$", _read_proc("vmstat"), re.MULTILINE)
    return int(found[1]) if found else 0


def _read_proc(name: str) -> str:
    path = Path("/proc", name)
    return path.read_text() if path.exists() else ""
