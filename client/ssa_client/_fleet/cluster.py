"""The connection to a Dask scheduler, and one call's tasks on it."""

import asyncio
import math
import os
import re
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import distributed

from ssa_client._connection.channel import Connection
from ssa_client._connection.credentials import Credentials
from ssa_client._errors import DaemonError, DeadlineError, RequestError, SsaError, UnavailableError
from ssa_client._fleet.worker import Answer, T, Work, serve, with_model

_TICK_SECONDS = 0.2
_ROLL_CALL_SECONDS = 1.0
_SILENCE_SECONDS = 20.0
_MAX_WAIT_SECONDS = 1e6
_TOO_LATE = "the timeout passed before the fleet had finished"


class Cluster:
    def __init__(self, address: str, wait: float, credentials: Credentials) -> None:
        if not wait >= 0:
            raise RequestError(f"wait must be 0 or more seconds, not {wait}")
        parts = re.fullmatch(r"(tcp|tls)://(\[[0-9A-Fa-f:.]+\]|[\w.-]+):(\d{1,5})", address, re.A)
        if not parts or not 0 < int(parts[3]) < 65536:
            raise RequestError(
                f"{address!r} is not a scheduler: write tls://HOST:PORT, or tcp://HOST:PORT"
            )
        is_secure = parts[1] == "tls"
        if not is_secure and credentials != Credentials():
            raise RequestError(f"{address} would not use the TLS files: write tls://HOST:PORT")
        self.address = address
        self.wait = min(wait, _MAX_WAIT_SECONDS)
        self.is_closed = False
        self._credentials = credentials
        security = _security(credentials) if is_secure else None
        try:
            self.dask = distributed.Client(
                address, security=security, timeout=max(self.wait, 1), set_as_default=False
            )
        except Exception as error:  # what Dask raises depends on what answered
            advice = "the TLS files are of its authority" if is_secure else "it does not use TLS"
            raise UnavailableError(
                f"no Dask scheduler answers at {address} ({error}). See that it runs, and {advice}"
            ) from None

    def __reduce__(self) -> tuple[object, ...]:
        return _shared_cluster, (self.address, self.wait, self._credentials)

    def close(self) -> None:
        self.is_closed = True
        # Dask closes itself when the scheduler is lost, and a second close can trip over that one.
        with suppress(RuntimeError):
            self.dask.close()


@cache
def _shared_cluster(address: str, wait: float, credentials: Credentials) -> Cluster:
    """For all that is unpickled in this process."""
    return Cluster(address, wait, credentials)


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_shared_cluster.cache_clear)


def _security(credentials: Credentials) -> Any:
    files = []
    for name in ("tls_ca", "tls_cert", "tls_key"):
        if credentials.read_pem(name) is None:
            raise RequestError(
                f"a scheduler with TLS needs tls_ca, tls_cert and tls_key: give {name}"
            )
        files.append(os.fspath(Path(credentials.file(name) or "").expanduser()))
    authority, cert, key = files
    return distributed.Security(
        require_encryption=True, tls_ca_file=authority, tls_client_cert=cert, tls_client_key=key
    )


class Tasks(AbstractContextManager["Tasks"]):
    """Those of one call, for a `with` block, whose end cancels the ones that are left."""

    def __init__(
        self, cluster: Cluster, packed_model: bytes = b"", timeout: float | None = None
    ) -> None:
        if timeout is not None and not timeout > 0:
            raise RequestError(f"timeout must be more than 0 seconds, not {timeout}")
        self._cluster = cluster
        self._packed_model = packed_model
        self._started_at = self._staffed_at = time.monotonic()
        self._deadline = self._started_at + (timeout or math.inf)
        self._pending: dict[futures.Future[Any], Callable[[Answer[Any]], object]] = {}
        self._counted_at = -math.inf
        self.workers: dict[str, int] = {}
        """The threads of each worker, by its address."""
        self._check()

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self._started_at

    def submit(
        self, work: Work[Any], then: Callable[[Answer[Any]], object], worker: str | None = None
    ) -> None:
        """`worker` is a preference. If that one is lost, Dask runs the task on another."""
        self.submit_job(partial(with_model, self._packed_model, work), then, worker)

    def submit_job(
        self,
        job: Callable[[Connection], Any],
        then: Callable[[Answer[Any]], object],
        worker: str | None = None,
    ) -> None:
        placing = {"workers": [worker], "allow_other_workers": True} if worker else {}
        task = partial(serve, self._cluster.wait, job)
        try:
            future = self._cluster.dask.get_executor(pure=False, **placing).submit(task)
        except Exception:
            self._check()
            raise
        self._pending[future] = then

    def call(self, work: Work[T]) -> T:
        """Runs one task on any worker, and waits for its value."""
        answers: list[Answer[T]] = []
        self.submit(work, answers.append)
        while not answers:
            self.collect()
        return answers[0].value

    def collect(self) -> None:
        """Waits a moment at most, and hands over the answers that have come."""
        seconds = max(0, min(_TICK_SECONDS, self._deadline - time.monotonic()))
        if not self._pending:
            time.sleep(seconds)
        done, _ = futures.wait(self._pending, seconds, futures.FIRST_COMPLETED)
        self._check()
        for future in done:
            self._pending.pop(future)(self._answer(future))

    def _answer(self, future: futures.Future[Any]) -> Answer[Any]:
        try:
            answer: Answer[Any] | SsaError = future.result()
        except futures.CancelledError:
            raise self._lost_scheduler() from None
        except distributed.KilledWorker:
            raise UnavailableError("one worker after another died while running a part") from None
        except Exception as error:
            raise DaemonError(
                f"Dask could not run a part ({type(error).__name__}: {error}). The scheduler and "
                "every worker need the same versions of ssa-service and Dask as this client"
            ) from None
        if isinstance(answer, SsaError):
            raise answer
        return answer

    def _check(self) -> None:
        cluster, now = self._cluster, time.monotonic()
        if cluster.is_closed:
            raise RequestError("the fleet is closed: make calls inside its `with` block")
        if cluster.dask.status != "running":
            raise self._lost_scheduler()
        if now >= self._deadline:
            raise DeadlineError(_TOO_LATE)
        if now - self._counted_at >= _ROLL_CALL_SECONDS or not self.workers:
            self.workers = self._call_roll()
            self._counted_at = now
        if self.workers:
            self._staffed_at = now
        elif now - self._staffed_at >= cluster.wait:
            raise UnavailableError(
                f"the scheduler at {cluster.address} has no workers. A worker leaves when its "
                "daemon does not answer: see the workers' logs"
            )

    def _call_roll(self) -> dict[str, int]:
        """Dask's own `scheduler_info` would wait for as long as a silent link stays open."""
        dask, left = self._cluster.dask, max(self._deadline - time.monotonic(), _TICK_SECONDS)
        try:
            seconds = min(_SILENCE_SECONDS, left)
            found = dask.sync(dask.scheduler.identity, n_workers=-1, callback_timeout=seconds)
        except (OSError, asyncio.TimeoutError, AttributeError):  # the last, once Dask has closed
            if time.monotonic() >= self._deadline:
                raise DeadlineError(_TOO_LATE) from None
            raise self._lost_scheduler() from None
        return {address: each["nthreads"] for address, each in found["workers"].items()}

    def _lost_scheduler(self) -> UnavailableError:
        return UnavailableError(f"the scheduler at {self._cluster.address} is gone")

    def __exit__(self, *exception: object) -> None:
        if self._cluster.dask.status == "running":
            for future in self._pending:
                future.cancel()
