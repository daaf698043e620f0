"""Checks the files that the settings name, before a start and at a reload."""

from __future__ import annotations

import os

from ssa_daemon.errors import SettingsError
from ssa_daemon.power import EnergyFit
from ssa_daemon.service.transport.access import Access, read_access
from ssa_daemon.settings import Settings


def check(settings: Settings) -> Access:
    """Refuses the settings that no start could succeed with."""
    for file in settings.preload:
        if not os.access(file, os.R_OK):
            raise SettingsError(f"preload: {file} is missing, or closed to this user")
    if len(settings.preload) > settings.max_resident_models:
        raise SettingsError("preload has more models than max_resident_models")
    if settings.energy_fit:
        EnergyFit.load(settings.energy_fit)
    return read_access(settings)
