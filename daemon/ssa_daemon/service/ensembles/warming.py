"""Compiles a configured model and runs it once, so that its first request is as quick as any."""

from __future__ import annotations

import time
from pathlib import Path

from ssa_daemon.core import Core
from ssa_daemon.ensembles.job import EnsembleJob
from ssa_daemon.errors import DaemonError, SettingsError, StartError
from ssa_daemon.logs import log
from ssa_daemon.scheduling.job import Priority
from ssa_daemon.service.ensembles.requests import read_request
from ssa_kernels import KernelsError, ModelError, SimulationError
from ssa_proto import simulation_pb2 as pb


def warm(core: Core, file: Path) -> None:
    start = time.monotonic()
    try:
        model, compiled = core.models.load(file.read_bytes(), file.stem)
        # No time passes, so this is quick whatever the model's rates.
        spec = pb.EnsembleSpec(times=[0], trajectories=8, seed=0)
        for processor in core.processors.values():
            with core.memory.batch.claim() as claim:
                request = read_request(
                    spec, model.program, Priority.BATCH, claim, is_streamed=False
                )
                job = EnsembleJob(request, model, processor, time.monotonic())
                with core.scheduler.running(job):
                    job.outcome()
    except SimulationError as error:
        log.warning("a preloaded model fails with its own values", file=str(file), why=str(error))
    except (OSError, ModelError) as error:
        raise SettingsError(f"preload: {file}: {error}") from None
    except (KernelsError, DaemonError) as error:
        raise StartError(f"preload: {file}: {error}") from None
    else:
        seconds = round(time.monotonic() - start, 3)
        log.info("warm", model_id=model.record.id, compiled=compiled, seconds=seconds)
