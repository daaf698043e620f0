"""The daemon's life, from its settings to its exit."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

from ssa_daemon import metrics
from ssa_daemon.core import VERSION, Core, open_core
from ssa_daemon.errors import StartError
from ssa_daemon.experiments.registry import Experiments
from ssa_daemon.lifecycle.late_backends import LateBackend, restart
from ssa_daemon.lifecycle.notify import Notifier
from ssa_daemon.lifecycle.preflight import check
from ssa_daemon.lifecycle.reloading import reload
from ssa_daemon.lifecycle.signals import Signals
from ssa_daemon.lifecycle.watchdog import watching
from ssa_daemon.logs import configure_logging, log
from ssa_daemon.service.ensembles.warming import warm
from ssa_daemon.service.server import serving
from ssa_daemon.settings import Settings
from ssa_kernels import NUMERICS_VERSION

_SIGNAL_SECONDS = 0.1
_LOOK_SECONDS = 0.25
_BACKEND_CAME = "a backend has come"
_SWITCH_SECONDS = 0.0005
"""How long a thread that is busy in Python may keep a control call waiting, each time."""
_YOUNG_OBJECTS = 30_000
"""Between collections. A step frees its cells' objects without one, as calls do their arrays."""


def run(settings: Settings, load_settings: Callable[[], Settings]) -> None:
    configure_logging(settings.log_level)
    signals = Signals()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_YOUNG_OBJECTS)
    metrics.BUILD.info({"version": VERSION, "numerics_version": str(NUMERICS_VERSION)})
    environment = dict(os.environ)  # with what the notifier takes out
    access, notifier = check(settings), Notifier()

    with ExitStack() as stack:
        core = stack.enter_context(open_core(settings))
        experiments = Experiments(core)
        signals.claim()
        stack.enter_context(watching(core, notifier))
        stack.callback(core.stop_work)  # still watched, since it waits for the workers
        metrics_url = _start_metrics(settings)
        if not _preload(core, notifier, signals):
            return
        core.store.end_trial()  # after a start that failed, the previous release can come back
        gc.freeze()  # a full collection would otherwise walk every imported module mid-call
        addresses = stack.enter_context(serving(core, experiments, access))
        if access.unprotected:
            log.warning("anyone on the network may call", listen=access.unprotected)
        log.info(
            "ready",
            version=VERSION,
            numerics_version=NUMERICS_VERSION,
            listen=addresses,
            metrics=metrics_url,
            state_dir=str(settings.state_dir),
            cache_dir=str(settings.cache_root),
            backends={name: each.backend.description for name, each in core.processors.items()},
        )
        status = f"Serving at {', '.join(addresses)} on {' and '.join(core.processors)}"
        late = stack.enter_context(closing(LateBackend(core, load_settings)))
        if late.name:
            status += f"; the {late.name} backend is missing"
        notifier.send(READY=1, STATUS=status)
        while (event := _next_event(core, signals, late)) == "SIGHUP":
            notifier.send(RELOADING=1)
            notifier.send(READY=1, STATUS=f"{status}; {reload(core, access, load_settings)}")
        if event == _BACKEND_CAME:
            notifier.send(STATUS=f"Restarting, to use the {late.name} backend")
        else:
            notifier.send(STOPPING=1, STATUS="Stopping")
        log.info("stopping", why=event)
    log.info("stopped")
    if event == _BACKEND_CAME:
        restart(environment, signals)


def _preload(core: Core, notifier: Notifier, signals: Signals) -> bool:
    """Returns False if a signal asked for a stop meanwhile."""
    patience = round(2e6 * core.settings.max_load_seconds)
    is_reload_due = False
    with ThreadPoolExecutor(1, "preload") as pool:
        for file in core.settings.preload:
            notifier.send(STATUS=f"Compiling {file}", EXTEND_TIMEOUT_USEC=patience)
            warming = pool.submit(warm, core, file)
            while not wait([warming], _SIGNAL_SECONDS).done:
                if (number := signals.next(0)) is signal.SIGHUP:
                    is_reload_due = True
                elif number:
                    core.stop_work()
                    return False
            warming.result()
    if is_reload_due:
        signal.raise_signal(signal.SIGHUP)
    return True


def _start_metrics(settings: Settings) -> str | None:
    if settings.metrics == "off":
        return None
    try:
        return metrics.serve_metrics(settings.metrics)
    except OSError as error:
        problem = f"cannot serve metrics on {settings.metrics}: {error}"
        if "metrics" in settings.model_fields_set:
            raise StartError(f"{problem}; choose another with --metrics") from None
        log.warning(problem)
        return None


def _next_event(core: Core, signals: Signals, late: LateBackend) -> str:
    idle_exit = core.settings.idle_exit
    while True:
        timeout = None if idle_exit is None else idle_exit - core.activity.idle_seconds
        if timeout is not None and timeout <= 0:
            return "idle"
        if late.is_awaited:
            if late.is_restart_due():
                return _BACKEND_CAME
            timeout = _LOOK_SECONDS
        if number := signals.next(timeout):
            return number.name
