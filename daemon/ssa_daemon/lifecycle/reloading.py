"""Applies the settings that can change while the daemon runs."""

from __future__ import annotations

from collections.abc import Callable

from prometheus_client import Gauge
from pydantic_core import to_jsonable_python

from ssa_daemon.core import Core
from ssa_daemon.errors import SettingsError
from ssa_daemon.lifecycle.preflight import check
from ssa_daemon.logs import log, set_log_level
from ssa_daemon.service.transport.access import Access
from ssa_daemon.settings import Settings

_RELOADABLE = ("log_level", "power_budget", "gpu_clock_cap", "hot_celsius", "energy_fit")
_VALID = Gauge("ssa_settings_valid", "1, or 0 if the last reload found the settings broken.")
_VALID.set(1)


def reload(core: Core, access: Access, load: Callable[[], Settings]) -> str:
    """Returns what happened, in a line for the operator."""
    try:
        loaded = load()
        rewritten = {name for name, _ in check(loaded).contents.items() ^ access.contents.items()}
        changed = {
            name: value
            for name, value in loaded
            if name in rewritten or value != getattr(core.settings, name)
        }
        applied = {name: changed.pop(name) for name in _RELOADABLE if name in changed}
        settings = core.settings.model_copy(update=applied)
        core.power.reload(settings)
    except SettingsError as error:
        _VALID.set(0)
        log.error("reload failed", why=str(error))
        return f"the reload failed, and the old settings hold: {error}"
    _VALID.set(1)
    core.settings = settings
    set_log_level(settings.log_level)
    report = log.warning if changed else log.info
    report("reloaded", applied=to_jsonable_python(applied), needs_restart=list(changed))
    return f"reloaded, but a restart is needed for {', '.join(changed)}" if changed else "reloaded"
