"""Finds experiments by name, and looks after the open ones between their calls."""

from __future__ import annotations

import hashlib
import shutil
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from enum import Enum
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ssa_daemon import logs
from ssa_daemon.core import Core
from ssa_daemon.errors import BusyError, NotFoundError, StoppingError, StorageError
from ssa_daemon.experiments.experiment import Experiment
from ssa_daemon.experiments.limits import (
    MAX_CHANGES,
    MAX_CHANGES_EACH,
    MAX_READS,
    MAX_REPLAYS,
    check_name,
)
from ssa_daemon.experiments.live import LiveExperiment
from ssa_daemon.experiments.log import SCRATCH_SUFFIX, Definition, Log, Tail
from ssa_daemon.experiments.pace import Pace
from ssa_daemon.experiments.quota import Quota

_REPLY_SECONDS = 0.05
"""A snapshot waits this long, so that the reply before it has the machine to itself."""
_STOP_SECONDS = 5.0
_FOLDERS = "?" * 32


class Use(Enum):
    CHANGE = "calls on experiments"
    READ = "reads of experiments"
    REPLAY = "replays"


class Overview(NamedTuple):
    definition: Definition
    tail: Tail
    stored_bytes: int
    live: LiveExperiment | None


def overview(log: Log, live: LiveExperiment | None) -> Overview:
    definition = live.compiled.definition if live else log.definition()
    return Overview(definition, log.tail(), log.stored_bytes, live)


class Experiments:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._root = core.settings.state_dir / "experiments"
        for leftover in self._root.glob(f"{_FOLDERS}{SCRATCH_SUFFIX}"):
            shutil.rmtree(leftover, ignore_errors=True)
        stored = len(list(self._root.glob(_FOLDERS)))
        self._quota = Quota(core.settings, core.memory.experiments, stored)

        self._lock = threading.Lock()  # never held while waiting for the disk
        self._known: dict[str, Experiment] = {}  # those that are open or in use
        self._users: Counter[str] = Counter()
        self._calls: dict[Use, Counter[str]] = {use: Counter() for use in Use}
        self._is_closed = False
        self._chores = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="experiments", daemon=True)
        self._keeper.start()
        core.on_stop.append(self.close)

    @contextmanager
    def using(self, name: str, use: Use) -> Iterator[Experiment]:
        """It need not exist: what needs its log then raises NotFoundError."""
        check_name("the experiment's name", name)
        with self._place(name, use):
            with self._lock:
                if name not in self._known:
                    self._known[name] = Experiment(
                        self._core, self._quota, name, self._folder(name)
                    )
                experiment = self._known[name]
                self._users[name] += 1
            try:
                yield experiment
            finally:
                self._leave(experiment)

    def listing(self) -> Iterator[Overview | str]:
        """Every stored experiment or, if its log cannot be read, why not."""
        with self._place("", Use.READ):
            known = {each.log.folder: each for each in self._known.copy().values()}
            pace = Pace(self._core.scheduler, is_reader=True)
            for folder in pace.over(sorted(self._root.glob(_FOLDERS))):
                live = known[folder].live if folder in known else None
                try:
                    with closing(Log(folder, folder.name)) as log:
                        found = overview(log, live)
                except (NotFoundError, StorageError) as error:
                    if folder.exists():
                        yield str(error)
                    continue
                if self._folder(found.definition.name) == folder:
                    yield found

    def close(self) -> None:
        """Takes last snapshots, which only make the next start quicker."""
        with self._lock:
            self._is_closed = True
        self._chores.set()
        self._keeper.join(_STOP_SECONDS)

    def _folder(self, name: str) -> Path:
        return self._root / hashlib.sha256(name.encode()).hexdigest()[: len(_FOLDERS)]

    @contextmanager
    def _place(self, name: str, use: Use) -> Iterator[None]:
        calls = self._calls[use]
        with self._lock:
            if self._is_closed:
                raise StoppingError
            if not self._has_place(name, use):
                raise BusyError(f"too many {use.value} are in flight; try again later")
            calls[name] += 1
        try:
            yield
        finally:
            with self._lock:
                calls -= Counter([name])

    def _has_place(self, name: str, use: Use) -> bool:
        calls = self._calls[use]
        if use is not Use.CHANGE:
            return calls.total() < (MAX_READS if use is Use.READ else MAX_REPLAYS)
        # Those that are open get the last places, so no crowd of others can lock them out.
        is_open = name in self._known and self._known[name].live is not None
        limit = MAX_CHANGES if is_open else MAX_CHANGES // 2
        return calls[name] < MAX_CHANGES_EACH and calls.total() < limit

    def _leave(self, experiment: Experiment) -> None:
        name = experiment.name
        with self._lock:
            self._users[name] -= 1
            is_done = not self._users[name] and experiment.live is None
            if is_done:
                del self._known[name], self._users[name]
        if is_done:
            experiment.disconnect()
        elif self._needs_snapshot(experiment) or experiment.log.needs_checkpoint:
            self._chores.set()

    def _needs_snapshot(self, experiment: Experiment) -> bool:
        live, interval = experiment.live, self._core.settings.experiment_snapshot_steps
        if live is None:
            return False
        amendment = live.compiled.amendment  # carrying a snapshot over one would slow a resume
        is_outdated = amendment.number > 0 and live.saved_steps <= amendment.step < live.steps
        return is_outdated or live.steps - live.saved_steps >= interval

    def _keep(self) -> None:
        idle_seconds = self._core.settings.experiment_idle_seconds
        while not self._is_closed:
            self._chores.wait(idle_seconds / 4)
            time.sleep(0 if self._is_closed else _REPLY_SECONDS)
            self._chores.clear()
            stale = time.monotonic() - idle_seconds
            for experiment in self._known.copy().values():
                if experiment.live and experiment.used_at <= stale:
                    self._tend(experiment, partial(experiment.close, unused_since=stale))
                elif self._needs_snapshot(experiment):
                    self._tend(experiment, experiment.save)
                elif experiment.log.needs_checkpoint:
                    self._tend(experiment, experiment.checkpoint)
        for experiment in self._known.copy().values():
            if not experiment.turn.locked():  # a step that outlasts the daemon is not waited for
                self._tend(experiment, experiment.close)

    def _tend(self, experiment: Experiment, chore: Callable[[], None]) -> None:
        with self._lock:
            if self._known.get(experiment.name) is not experiment:
                return
            self._users[experiment.name] += 1
        try:
            with suppress(NotFoundError):
                chore()
        except Exception:
            logs.log.exception("an experiment could not be saved", experiment=experiment.name)
        finally:
            self._leave(experiment)
