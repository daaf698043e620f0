"""Refuses a time so far from the experiment's that it must be in another unit."""

from __future__ import annotations

from ssa_kernels.control.frames import Frame
from ssa_kernels.control.state import State
from ssa_kernels.errors import RequestError
from ssa_kernels.tasks.ensemble.request import Schedule


def recent_times(state: State) -> tuple[float, ...]:
    """Older snapshots have only their cells' times."""
    if state.recent_times or not state.cells:
        return state.recent_times
    times = [cell.time for cell in state.cells.values()]
    return tuple(sorted({min(times), max(times)}))


def check_times(state: State, frame: Frame, longest_pause: float) -> None:
    """Either of the last two times will do, so that one wrong frame in a log locks nothing out.

    Nothing vouches for the very first time, so any earlier one may overrule it.
    """
    recent = recent_times(state)
    overrules = len(recent) == 1 and frame.time < recent[0]
    if recent and not overrules and all(abs(frame.time - each) > longest_pause for each in recent):
        raise RequestError(
            f"the time {frame.time:.12g} is more than {longest_pause:g} from the last frame's, "
            f"{recent[-1]:.12g}; give times in the model's unit and on one clock, or cross a pause "
            "that long in several steps"
        )
    for name, entries in frame.applied.items():
        for each in entries:
            if isinstance(each, Schedule) and each.times[-1] - frame.time > longest_pause:
                raise RequestError(
                    f"{name} was applied at {each.times[-1]:.12g}, more than {longest_pause:g} "
                    f"after the frame's time, {frame.time:.12g}; give times in the model's unit"
                )
