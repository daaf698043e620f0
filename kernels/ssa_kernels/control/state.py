"""All that an experiment remembers between steps, and its stored form."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ssa_kernels.control.clouds import Cloud, CloudPool
from ssa_kernels.control.commands import Commands
from ssa_kernels.control.frames import FilterStatus
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.ensemble import Floats
from ssa_kernels.sealing import seal, unseal

_FORMAT = 1


class Plan(NamedTuple):
    time: float
    values: Floats
    """[lever, horizon]"""


class Cell(NamedTuple):
    cloud: Cloud | None
    time: float
    commands: dict[str, Commands]
    """For the inputs that are its own."""
    steps: int = 0
    log_likelihood: float = 0.0
    status: FilterStatus = FilterStatus.TRACKING
    plan: Plan | None = None
    wanted: tuple[float, float] = (math.nan, math.nan)
    """The time and value of the last target's first period."""
    readings_set_aside: int = 0
    """Those that `log_likelihood` leaves out."""
    doubts: tuple[tuple[int, float, float], ...] = ()
    """(measure, time, reading): the latest unexplained ones, until that measure fits again."""
    inputs_seen: tuple[float, ...] = ()
    """Each input's value as the cloud's triggers last saw it. Only for a model with events."""


@dataclass
class State:
    shared_commands: dict[str, Commands]
    shared_since: float = -math.inf
    """When the shared inputs were last decided or, until they are, last reported."""
    shared_plan: Plan | None = None
    cells: dict[str, Cell] = field(default_factory=dict)
    recent_times: tuple[float, ...] = ()
    """The last two distinct times of frames, the latest last."""


def to_bytes(state: State, setup: ControlSetup, pool: CloudPool) -> bytes:
    """A line of JSON, then the cells' clouds as little-endian float64, then a checksum."""
    header = {
        "format": _FORMAT,
        "columns": setup.columns,
        "shared_commands": state.shared_commands,
        "shared_since": state.shared_since,
        "shared_plan": _plain(state.shared_plan),
        "recent_times": state.recent_times,
        "cells": {
            name: cell._asdict() | {"cloud": None, "plan": _plain(cell.plan)}
            for name, cell in state.cells.items()
        },
    }
    clouds = pool.read([cell.cloud for cell in state.cells.values() if cell.cloud])
    return seal(b"".join([json.dumps(header).encode(), b"\n", *clouds]))


def from_bytes(data: bytes, setup: ControlSetup, pool: CloudPool) -> State:
    text, clouds = unseal(data).split(b"\n", 1)
    header, size = json.loads(text), pool.cloud_bytes
    is_readable = header["format"] == _FORMAT and tuple(header["columns"]) == setup.columns
    if not is_readable or len(clouds) != size * len(header["cells"]):
        raise ValueError("the snapshot is of another format or experiment")
    cells = {
        name: Cell(**plain)._replace(
            cloud=pool.holding(clouds[index * size : (index + 1) * size]),
            commands=_commands(plain["commands"]),
            status=FilterStatus(plain["status"]),
            plan=_plan(plain["plan"]),
            wanted=tuple(plain["wanted"]),
            doubts=tuple(map(tuple, plain.get("doubts", ()))),
            inputs_seen=tuple(plain.get("inputs_seen", ())),
        )
        for index, (name, plain) in enumerate(header["cells"].items())
    }
    shared = _commands(header["shared_commands"])
    times = tuple(header.get("recent_times", ()))
    return State(shared, header["shared_since"], _plan(header["shared_plan"]), cells, times)


def _plain(plan: Plan | None) -> Any:
    return plan and (plan.time, plan.values.tolist())


def _plan(plain: Any) -> Plan | None:
    return Plan(plain[0], np.array(plain[1], np.float64)) if plain else None


def _commands(plain: Any) -> dict[str, Commands]:
    return {name: tuple(map(tuple, commands)) for name, commands in plain.items()}
