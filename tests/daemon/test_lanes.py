"""What the scheduler promises to supervision and to experiments."""

import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue
from types import SimpleNamespace

import pytest

from ssa_daemon.errors import BusyError
from ssa_daemon.memory import Memory
from ssa_daemon.power import Power
from ssa_daemon.processors import Processor
from ssa_daemon.scheduling.job import FunctionJob, Priority
from ssa_daemon.scheduling.scheduler import Scheduler
from ssa_daemon.settings import Settings
from tests.support.daemon import wait_until

CPU = Processor("cpu", None, 1, 0.002, is_gpu=False)
INTERRUPTS = SimpleQueue()
BACKEND = SimpleNamespace(
    device=SimpleNamespace(interrupt=lambda: INTERRUPTS.put(None), is_integrated=False)
)
GPU = Processor("cuda", BACKEND, 1, 0.003, is_gpu=True, lone_slice_seconds=600)


@pytest.fixture
def scheduler(tmp_path):
    power = Power(Settings(sensor_root=tmp_path, backend="cpu"))
    scheduler = Scheduler([CPU, GPU], dict.fromkeys(Priority, 2), Memory(Settings()), power)
    yield scheduler
    scheduler.close()


def test_a_slice_that_hangs_shows_and_a_reserved_job_goes_next(scheduler):
    released, order = threading.Event(), []
    stuck = FunctionJob(GPU, lambda: released.wait(60))
    plain, reserved = (FunctionJob(GPU, lambda k=k: order.append(k)) for k in ("plain", "reserved"))
    stuck.is_reserved = plain.is_reserved = False
    refused = FunctionJob(GPU, time.monotonic)
    refused.is_reserved = False
    assert scheduler.stalled_seconds() == 0

    with scheduler.running(stuck), scheduler.running(plain):
        wait_until(lambda: scheduler.stalled_seconds() > 0.05, "the slice is seen to last")
        with pytest.raises(BusyError), scheduler.running(refused):
            pass
        with scheduler.running(reserved):
            released.set()
            plain.wait()

    assert order == ["reserved", "plain"]
    wait_until(lambda: scheduler.stalled_seconds() == 0, "it is idle")


def test_an_error_is_reported_before_its_job_fails(scheduler):
    job, seen = FunctionJob(GPU, lambda: 1 / 0), []
    scheduler.on_error = lambda error: seen.append((type(error), job.is_over))
    with scheduler.running(job), pytest.raises(ZeroDivisionError):
        job.wait()

    assert seen == [(ZeroDivisionError, False)]


def test_control_on_the_cpu_does_not_wait_for_a_long_batch_slice(scheduler):
    released = threading.Event()
    batch = FunctionJob(CPU, lambda: released.wait(60))
    batch.priority = Priority.BATCH

    def run(job):
        with scheduler.running(job):
            job.wait()

    caller = threading.Thread(target=run, args=[batch])
    caller.start()
    wait_until(scheduler.stalled_seconds, "the batch slice has the only place")
    control = FunctionJob(CPU, lambda: batch.is_over)
    run(control)
    released.set()
    caller.join()

    assert control.result is False


def test_a_lone_job_gets_long_slices_until_another_comes_or_it_ends(scheduler):
    slices = []

    class Endless(FunctionJob):
        def advance(self, seconds):
            slices.append(seconds)
            with suppress(Empty):
                INTERRUPTS.get(timeout=seconds)
            return False

    while not INTERRUPTS.empty():
        INTERRUPTS.get()
    with scheduler.running(Endless(GPU, None)):
        wait_until(lambda: slices == [600], "it is in a long slice")
        with scheduler.running(Endless(GPU, None)):
            wait_until(lambda: slices[1:5] == [0.003] * 4, "they take short turns")
        wait_until(lambda: slices[-1] == 600, "it is alone again")
    wait_until(lambda: scheduler.stalled_seconds() == 0, "its end has stopped the slice")
