"""One experiment's folder: its definition and its steps in SQLite, beside its snapshot."""

from __future__ import annotations

import math
import os
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ssa_daemon.errors import NotFoundError, StorageError
from ssa_daemon.experiments.limits import MAX_RECORD_BYTES
from ssa_daemon.experiments.log_schema import (
    AMENDMENT_CHECKSUM,
    DEFINITION_CHECKSUM,
    MIGRATIONS,
    STEP_CHECKSUM,
    STEP_IS_INTACT,
)
from ssa_daemon.experiments.records import decode_frame, decode_result
from ssa_daemon.storage import database
from ssa_kernels.control import Frame, StepResult
from ssa_kernels.runtime.sealing import is_sealed

SCRATCH_SUFFIX = ".scratch"
"""Marks a folder that is being made or removed, so that either happens whole or not at all."""
_DATABASE = "log.sqlite"
_CHECKPOINT_BYTES = 4 << 20


class DamagedLogError(StorageError):
    """The file is not as it was written."""


class Definition(NamedTuple):
    id: str
    name: str
    seed: str
    created_unix_seconds: float
    backend: str | None
    spec_text: str
    spec_json: str


class Amendment(NamedTuple):
    """Number 0 is the spec that the experiment began with."""

    number: int
    step: int
    unix_seconds: float
    changes: str
    spec_text: str
    spec_json: str

    @staticmethod
    def none(definition: Definition) -> Amendment:
        texts = definition.spec_text, definition.spec_json
        return Amendment(0, 0, definition.created_unix_seconds, "[]", *texts)


class Entry(NamedTuple):
    """A row of `steps`. `records` reads its frame and its result."""

    number: int
    key: str
    time: float
    cell_count: int
    budget_seconds: float | None
    effort: float
    numerics_version: int
    backend: str
    queue_seconds: float
    compute_seconds: float
    unix_seconds: float
    frame: bytes
    result: bytes


_ENTRY = f"{', '.join(Entry._fields[:-2])}, CAST(frame AS BLOB), CAST(result AS BLOB)"


class LoggedStep(NamedTuple):
    entry: Entry
    frame: Frame
    result: StepResult


class Tail(NamedTuple):
    """How far a log goes."""

    steps: int = 0
    key: str = ""
    time: float | None = None
    cell_count: int = 0


class Log:
    """Threads may share it. It connects on first use, and a write is on disk when it returns."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder = folder
        self._name = name
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._appended_bytes = 0

    @property
    def needs_checkpoint(self) -> bool:
        """A write-ahead log that is written over syncs sooner than one that grows."""
        return self._appended_bytes >= _CHECKPOINT_BYTES

    @property
    def stored_bytes(self) -> int:
        total = 0
        for path in self.folder.glob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    def create(self, definition: Definition, model: bytes) -> None:
        with self._explained(), self._scratch() as scratch:
            scratch.mkdir(parents=True)
            with closing(_connect(scratch, create=True)) as connection, connection:
                query = "INSERT INTO experiment VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)"
                connection.execute(query, (*definition, model, database.checksum(model)))
                connection.execute(f"UPDATE experiment SET checksum = {DEFINITION_CHECKSUM}")
            _sync(scratch)
            scratch.rename(self.folder)
            _sync(self.folder.parent)
            _sync(self.folder.parent.parent)

    def delete(self, other: Log) -> None:
        """Works on a damaged log too. `other` is a second connection to it."""
        with self._explained(), self._scratch() as scratch, other._lock, self._lock:
            self._check_exists()
            other._disconnect()
            self._disconnect()
            self.folder.rename(scratch)
            _sync(self.folder.parent)

    def definition(self) -> Definition:
        columns = ", ".join(Definition._fields)
        row = self._row(f"SELECT {columns} FROM experiment WHERE checksum = {DEFINITION_CHECKSUM}")
        if row is None:
            raise self._damaged("the checksum of its spec and seed does not match")
        return Definition(*row)

    def amendment_at(self, step: float = math.inf) -> int:
        """The number of the one that a step has, or will have."""
        (number,) = self._row("SELECT max(number) FROM amendments WHERE step <= ?", step)
        return int(number or 0)

    def amendment(self, number: int) -> Amendment:
        if not number:
            return Amendment.none(self.definition())
        query = f"SELECT {', '.join(Amendment._fields)} FROM amendments"
        row = self._row(f"{query} WHERE number = ? AND checksum = {AMENDMENT_CHECKSUM}", number)
        if row is None:
            raise self._damaged(f"the checksum of its amendment {number} does not match")
        return Amendment(*row)

    def amend(self, amendment: Amendment) -> None:
        with self._transaction() as connection:
            connection.execute("INSERT INTO amendments VALUES (?, ?, ?, ?, ?, ?, NULL)", amendment)
            query = f"UPDATE amendments SET checksum = {AMENDMENT_CHECKSUM} WHERE number = ?"
            connection.execute(query, [amendment.number])

    def model_bytes(self) -> int:
        return int((self._row("SELECT length(model) FROM experiment") or [0])[0] or 0)

    def model(self) -> bytes:
        row = self._row("SELECT CAST(model AS BLOB), model_checksum FROM experiment")
        if row is None or database.checksum(row[0]) != row[1]:
            raise self._damaged("the checksum of its model does not match")
        return bytes(row[0])

    def set_backend(self, backend: str | None) -> None:
        self._row("UPDATE experiment SET backend = ?1 WHERE backend IS NOT ?1", backend)

    def tail(self) -> Tail:
        """If the last step is damaged or lost, it has only the number of steps."""
        last = None
        with suppress(DamagedLogError):
            query = f"SELECT {STEP_IS_INTACT}, number + 1, key, time, cell_count FROM steps"
            row = self._row(f"{query} ORDER BY number DESC LIMIT 1")
            last = Tail(*row[1:]) if row and row[0] else None
        try:  # the index of the keys lies in other pages, so it is a second witness
            (keys,) = self._row("SELECT count(*) FROM steps WHERE key >= ''")
        except DamagedLogError:
            if last is None:
                raise
            keys = 0
        return last if last and last.steps >= keys else Tail(keys)

    def began_in_version_1(self) -> bool:
        return bool(self._row("SELECT 1 FROM steps WHERE number = 0 AND checksum IS NULL"))

    def append(self, entry: Entry) -> None:
        values = ", ".join(f":{name}" for name in Entry._fields)
        with self._transaction() as connection:
            query = f"INSERT INTO steps VALUES ({values}, {STEP_CHECKSUM.format(':')})"
            connection.execute(query, entry._asdict())
        self._appended_bytes += len(entry.frame) + len(entry.result)

    def find(self, key: str) -> int | None:
        """The number of the step that has this key."""
        row = self._row("SELECT number FROM steps WHERE key = ?", key)
        return row[0] if row else None

    def step(self, number: int, before_reading: Callable[[int], object]) -> LoggedStep:
        """Of a number below the tail's. `before_reading` gets its stored bytes, and may refuse."""
        size = self.step_bytes(number)
        before_reading(size)
        with self._naming(number):
            query = f"SELECT {_ENTRY} FROM steps WHERE number = ? AND {STEP_IS_INTACT}"
            row = self._row(query, number)
        if not (row and all(blob and is_sealed(blob) for blob in row[-2:])):
            raise self._damaged_step(number)
        entry = Entry(*row)
        return LoggedStep(entry, decode_frame(entry.frame), decode_result(entry.result))

    def step_time(self, number: int) -> float:
        """Unchecked, and NaN if it is lost."""
        with self._naming(number):
            row = self._row("SELECT time FROM steps WHERE number = ?", number)
        return row[0] if row and isinstance(row[0], float) else math.nan

    def step_bytes(self, number: int) -> int:
        with self._naming(number):
            query = "SELECT length(frame) + length(result) FROM steps WHERE number = ?"
            row = self._row(query, number)
        if not (row and 0 < (row[0] or 0) < 4 * MAX_RECORD_BYTES):
            raise self._damaged_step(number)
        return int(row[0])

    def checkpoint(self) -> None:
        """Empties the write-ahead log through a connection of its own, which no step waits for."""
        self._appended_bytes = 0
        with self._explained(), closing(_connect(self.folder)) as connection:
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _row(self, query: str, *values: object) -> Any:
        with self._transaction() as connection, closing(connection.execute(query, values)) as rows:
            return rows.fetchone()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _check_exists(self) -> None:
        if not self.folder.exists():
            raise NotFoundError(f"there is no experiment called {self._name!r}")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            if self._connection is None:
                self._check_exists()
                self._connection = _connect(self.folder)
            with self._connection:
                yield self._connection

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        path = self.folder.with_suffix(SCRATCH_SUFFIX)
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (*database.ERRORS, OSError) as error:
            if isinstance(error, database.NewerSchemaError):
                raise StorageError(f"the log in {self.folder} cannot be read: {error}") from error
            if database.is_damage(error):
                raise self._damaged(str(error)) from error
            raise StorageError(
                f"the daemon cannot use the log of {self._name!r} ({error}). If its disk is full, "
                "make room and repeat the call: the steps so far are safe"
            ) from error

    @contextmanager
    def _naming(self, number: int) -> Iterator[None]:
        try:
            yield
        except DamagedLogError as error:
            raise self._damaged_step(number) from error

    def _damaged(self, how: str) -> DamagedLogError:
        return DamagedLogError(
            f"the log in {self.folder} cannot be read, since it is damaged ({how}). Put back a "
            "copy of that folder, or go on under another name"
        )

    def _damaged_step(self, number: int) -> DamagedLogError:
        return DamagedLogError(
            f"step {number} in the log of {self._name!r} is damaged, and this call needs it. "
            "`ssa-client experiment export` gives the other steps"
        )


def _connect(folder: Path, *, create: bool = False) -> sqlite3.Connection:
    connection = database.connect(folder / _DATABASE, MIGRATIONS, create=create)
    # `checkpoint` runs between steps. The automatic one, at 64 MiB, is for a loop with no gaps.
    connection.execute("PRAGMA wal_autocheckpoint = 16384")
    return connection


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
