"""An experiment's state on its way to another device or to the disk, and its stored form.

That is a line with the format's number, and then sealed pieces: the state without its cells as
JSON, each named chamber, and for each part of the cells their JSON, and their clouds as
little-endian float64.

Format 1 is one line of JSON with all the cells, then all their clouds, then one checksum.
"""

from __future__ import annotations

import hashlib
import io
import json
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ssa_kernels.control.clouds import SLAB_BYTES, Cloud, CloudPool
from ssa_kernels.control.commands import Commands
from ssa_kernels.control.frames import FilterStatus
from ssa_kernels.control.learning.memory import read_learned
from ssa_kernels.control.moments import plain_moment, read_moment
from ssa_kernels.control.rows import row_of
from ssa_kernels.control.setup import ControlSetup
from ssa_kernels.control.state import Cell, Chamber, Plan, State
from ssa_kernels.runtime.sealing import DIGEST_BYTES, read_piece, sealed_piece, skip_piece

_FORMAT_LINE = b'{"format": 2}\n'
_PART_NUMBERS = 2000
"""In a part's JSON, which holds the interpreter's lock for about a millisecond."""
_NUMBERS_A_CELL = 20

Runner = Callable[[Callable[[], Any]], Any]
"""Makes a short call that uses the device, and returns its result."""


class GivenUpError(Exception):
    """Cells were let go of before they were read."""


class Part(NamedTuple):
    """Some cells, with their clouds apart from them and on the host."""

    cells: dict[str, Cell]
    clouds: bytes


class Parted(NamedTuple):
    """A state on its way to or from a device, of which one part is in memory at a time."""

    rest: State
    """Without cells."""
    cell_count: int
    parts: Iterator[Part]


def take_apart(state: State, pool: CloudPool, run: Runner) -> tuple[Parted, Callable[[], None]]:
    """It lets go of each cloud once that is read. The function lets go of all, from any thread."""
    left = deque(state.cells.items())

    def parts() -> Iterator[Part]:
        while cells := _next_cells(left, pool.cloud_bytes):
            clouds = run(partial(pool.read, _clouds_of(cells)))
            cells = {name: cell.with_clouds(repeat(None)) for name, cell in cells.items()}
            yield Part(cells, clouds)

    return Parted(replace(state, cells={}), len(left), parts()), left.clear


def put_together(parted: Parted, pool: CloudPool, run: Runner) -> State:
    cells = {}
    for part in parted.parts:
        clouds = iter(run(partial(pool.adopt, part.clouds)))
        for name, cell in part.cells.items():
            cells[name] = cell.with_clouds(clouds)
    return replace(parted.rest, cells=cells)


def encode(parted: Parted, setup: ControlSetup) -> Iterator[bytes]:
    rest, left = parted.rest, parted.cell_count
    unnamed = rest.chambers[""]
    head = {
        "columns": setup.columns,
        "cell_count": left,
        "shared_commands": unnamed.commands,
        "shared_since": unnamed.since,
        "shared_plan": _plain(unnamed.plan, setup),
        "chamber_count": len(rest.chambers) - 1,
        "recent_times": rest.recent_times,
        "learned": rest.learned,
        "retired": rest.retired,
    }
    yield _FORMAT_LINE
    yield from sealed_piece(json.dumps(head).encode())
    for name, (commands, since, plan) in rest.chambers.items():
        if name:
            chamber = name, commands, since, _plain(plan, setup)
            yield from sealed_piece(json.dumps(chamber).encode())
    for cells, clouds in parted.parts:
        plain = {name: _plain_cell(cell, setup) for name, cell in cells.items()}
        yield from sealed_piece(json.dumps(plain).encode())
        yield from sealed_piece(clouds)
        left -= len(cells)
    if left:
        raise GivenUpError


def decode(file: BinaryIO, setup: ControlSetup, *, with_clouds: bool = True) -> Parted:
    """Raises ValueError if it is damaged, now or while its parts are read."""
    start, size = file.tell(), 8 * setup.cloud_rows * setup.spec.particles
    if file.read(len(_FORMAT_LINE)) == _FORMAT_LINE:
        head = json.loads(read_piece(file))
        parts = _read_parts(file, head["cell_count"], size, with_clouds)
    else:
        head = _read_head_of_format_1(file, start, size)
        parts = _read_parts_of_format_1(file, head.pop("cells"), size, with_clouds)
    if tuple(head["columns"]) != setup.columns:
        raise ValueError("the snapshot is of another experiment")
    chambers: list[Any] = [["", head["shared_commands"], head["shared_since"], head["shared_plan"]]]
    chambers += [json.loads(read_piece(file)) for _ in range(head.get("chamber_count", 0))]
    rest = State(
        {
            name: Chamber(_commands(held), since, _plan(plan))
            for name, held, since, plan in chambers
        },
        recent_times=tuple(head.get("recent_times", ())),
        learned=read_learned(head.get("learned", ())),
        retired=head.get("retired", {}),
    )
    return Parted(rest, head["cell_count"], parts)


def _clouds_of(cells: dict[str, Cell]) -> list[Cloud]:
    return [each.cloud for cell in cells.values() for each in (*cell.past, cell) if each.cloud]


def _next_cells(left: deque[tuple[str, Cell]], cloud_bytes: int) -> dict[str, Cell]:
    cells: dict[str, Cell] = {}
    numbers = clouds = 0
    while numbers < _PART_NUMBERS and clouds < max(1, SLAB_BYTES // cloud_bytes):
        try:
            name, cell = left.popleft()
        except IndexError:
            break
        cells[name] = cell
        clouds += 1 + len(cell.past)
        numbers += (_NUMBERS_A_CELL + 2 * len(cell.pushes)) * (1 + len(cell.past))
        numbers += 2 * cell.command_count
        numbers += cell.moment_bytes // 100
        numbers += len(cell.plan) // 8
    return cells


def _read_parts(file: BinaryIO, left: int, size: int, with_clouds: bool) -> Iterator[Part]:
    while left:
        cells = {name: _cell(plain) for name, plain in json.loads(read_piece(file)).items()}
        left -= len(cells)
        count = sum(1 + len(cell.past) for cell in cells.values())
        if not with_clouds:
            skip_piece(file)
            yield Part(cells, b"")
        elif len(clouds := read_piece(file)) == size * count:
            yield Part(cells, clouds)
        else:
            raise ValueError("the snapshot is of another experiment")


def _read_head_of_format_1(file: BinaryIO, start: int, size: int) -> dict[str, Any]:
    end, digest = file.seek(0, io.SEEK_END) - DIGEST_BYTES, hashlib.sha256()
    file.seek(start)
    for place in range(start, end, SLAB_BYTES):
        digest.update(file.read(min(SLAB_BYTES, end - place)))
    if file.read(DIGEST_BYTES) != digest.digest():
        raise ValueError("the checksum does not match")
    file.seek(start)
    # Other threads get the interpreter's lock in the hook.
    head: dict[str, Any] = json.loads(file.readline(), object_hook=lambda plain: plain)
    if head["format"] != 1 or end - file.tell() != size * len(head["cells"]):
        raise ValueError("the snapshot is of another format or experiment")
    return head | {"cell_count": len(head["cells"])}


def _read_parts_of_format_1(
    file: BinaryIO, plain: dict[str, Any], size: int, with_clouds: bool
) -> Iterator[Part]:
    left = deque((name, _cell(plain.pop(name))) for name in list(plain))
    while cells := _next_cells(left, size):
        yield Part(cells, file.read(size * len(cells) * with_clouds))


def _cell(plain: dict[str, Any]) -> Cell:
    turn, biases, pushes = plain.pop("history", (0, (), {}))
    return Cell(**plain, turn=turn, biases=row_of(biases), pushes=pushes)._replace(
        commands=_commands(plain["commands"]),
        status=FilterStatus(plain["status"]),
        plan=_plan(plain["plan"]),
        wanted=row_of(plain["wanted"]),
        doubts=tuple(map(tuple, plain.get("doubts", ()))),
        inputs_seen=tuple(plain.get("inputs_seen", ())),
        portions=tuple(map(tuple, plain.get("portions", ()))),
        past=tuple(map(_cell, plain.get("past", ()))),
        moments=tuple(map(read_moment, plain.get("moments", ()))),
    )


def _plain_cell(cell: Cell, setup: ControlSetup) -> dict[str, Any]:
    plain = cell._asdict()
    history = plain.pop("turn"), np.frombuffer(plain.pop("biases")).tolist(), plain.pop("pushes")
    return plain | {
        "plan": _plain(cell.plan, setup),
        "wanted": np.frombuffer(cell.wanted).tolist(),
        "past": [_plain_cell(each, setup) for each in cell.past],
        "moments": list(map(plain_moment, cell.moments)),
        "history": history,
    }


def _plain(plan: Plan, setup: ControlSetup) -> Any:
    row = np.frombuffer(plan)
    return (row.item(0), row[1:].reshape(-1, setup.horizon).tolist()) if plan else None


def _plan(plain: Any) -> Plan:
    return row_of(plain[0]) + row_of(plain[1]) if plain else b""


def _commands(plain: Any) -> dict[str, Commands]:
    return {name: tuple(map(tuple, commands)) for name, commands in plain.items()}
