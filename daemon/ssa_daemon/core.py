"""The parts of the daemon that its services share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version

from ssa_daemon.allocator import returning_freed_memory
from ssa_daemon.memory import Memory
from ssa_daemon.models.disk_cache import DiskCache
from ssa_daemon.models.registry import Registry
from ssa_daemon.power import Power
from ssa_daemon.processors import open_processors
from ssa_daemon.scheduling.job import Priority
from ssa_daemon.scheduling.scheduler import Scheduler
from ssa_daemon.settings import Settings
from ssa_daemon.storage.store import Store, open_store
from ssa_daemon.storage.streams import Streams
from ssa_daemon.supervision.activity import Activity
from ssa_daemon.supervision.crashes import Crashes, open_crashes

VERSION = version("ssa-service")


class Core:
    def __init__(self, settings: Settings, store: Store, crashes: Crashes, memory: Memory) -> None:
        self.settings = settings
        self.store = store
        self.crashes = crashes
        self.memory = memory
        self.power = Power(settings)
        self.streams = Streams(store)
        disk_cache = DiskCache(settings.cache_root, settings.max_cache_bytes)
        self.processors = open_processors(settings, disk_cache.directory)
        if any(each.is_integrated_gpu for each in self.processors.values()):
            memory.share_with_gpu()
        self.scheduler = Scheduler(
            self.processors.values(),
            {Priority.CONTROL: settings.max_control_jobs, Priority.BATCH: settings.max_batch_jobs},
            self.memory,
            self.power,
        )
        self.models = Registry(settings, store, disk_cache, self.processors, self.scheduler)
        self.activity = Activity()
        self.on_stop: list[Callable[[], None]] = []
        """For the parts above, which may need the scheduler until they have stopped."""

    def stop_work(self) -> None:
        """Fails whatever is compiling, waiting or running, and accepts no more."""
        for stop in self.on_stop:
            stop()
        self.models.close()
        self.scheduler.close()


@contextmanager
def open_core(settings: Settings) -> Iterator[Core]:
    memory = Memory(settings)
    with (
        returning_freed_memory(memory, settings.max_memory_bytes),
        open_store(settings.state_dir, on_trial=True) as store,
        open_crashes(settings.state_dir, settings.refuse_crashed_seconds) as crashes,
    ):
        core = Core(settings, store, crashes, memory)
        try:
            core.power.start()
            yield core
        finally:
            core.stop_work()
            core.power.close()
