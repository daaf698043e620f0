"""What readers tell a model's author."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

from ssa_kernels.errors import KernelsError, ModelError, circular, listing

SCALE_OPTION = "--molecules-per-unit (molecules_per_unit in Python)"


@contextmanager
def located(place: str) -> Iterator[None]:
    """Start the message of any error with the part of the file that is being read."""
    try:
        yield
    except KernelsError as error:
        raise type(error)(f"{place}: {error}") from None


def definition_order(
    uses: Mapping[str, Iterable[str]], cycle_error: Callable[[Sequence[str]], ModelError] = circular
) -> list[str]:
    """The keys, each after the keys that it uses."""
    sorter = TopologicalSorter(
        {name: [other for other in used if other in uses] for name, used in uses.items()}
    )
    try:
        return list(sorter.static_order())
    except CycleError as error:
        raise cycle_error(error.args[1][1:]) from None


class Warnings:
    """One line for each kind of warning, however many elements it applies to."""

    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}

    def add(self, message: str, subject: str) -> None:
        """The message has `{}` where its subjects are listed."""
        self._subjects.setdefault(message, {})[subject] = None

    def lines(self) -> tuple[str, ...]:
        return tuple(text.format(listing(list(names))) for text, names in self._subjects.items())
