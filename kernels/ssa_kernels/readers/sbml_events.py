"""SBML's events."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ssa_kernels.model.expressions import Op
from ssa_kernels.model.network import Event, Kind
from ssa_kernels.readers.builder import NetworkBuilder, check_count
from ssa_kernels.readers.messages import located
from ssa_kernels.readers.sbml_symbols import Symbols

_Values = dict[str, int]
"""What an event assigns to each name: for a concentration, not yet the amount."""


class EventReader:
    def __init__(self, symbols: Symbols, builder: NetworkBuilder) -> None:
        self._symbols = symbols
        self._builder = builder
        self._graph = builder.graph

    def read(self, elements: Iterable[Any]) -> None:
        found = []
        for number, element in enumerate(elements, 1):
            trigger = element.getTrigger()
            if trigger is not None and trigger.isSetMath():  # or else, says SBML, it never fires
                name = element.getId() or f"event{number}"
                with located(f"event {name!r}"):
                    found.append(self._event(name, element))
        ranked: dict[int, list[Event]] = {}
        for event, _ in found:
            if event.priority is not None:
                for variable, _ in event.assignments:
                    ranked.setdefault(variable, []).append(event)
        for event, values in found:
            is_stale = self._sizes_may_change(event, values, ranked)
            self._builder.events += self._in_two_steps(event, values) if is_stale else [event]

    def _event(self, name: str, element: Any) -> tuple[Event, _Values]:
        trigger, delay = element.getTrigger(), self._delay(element)
        values = {
            assignment.getVariable(): self._symbols.translate(assignment.getMath(), may_draw=True)
            for assignment in element.getListOfEventAssignments()
            if assignment.isSetMath()
        }
        for target in values:
            if self._symbols.divisor(target) in values:
                self._builder.warnings.add(
                    "An event sets both a concentration and its compartment's size, so the amount "
                    "is the new concentration times the old size, as SBML has it: {}. To set an "
                    "amount, use hasOnlySubstanceUnits (substanceOnly in Antimony).",
                    f"{target} in {name}",
                )
        event = Event(
            name,
            self._symbols.translate(trigger.getMath()),
            tuple(self._assignment(target, value) for target, value in values.items()),
            initial_value=trigger.getInitialValue() or not trigger.isSetInitialValue(),
            persistent=trigger.getPersistent() or not trigger.isSetPersistent(),
            uses_trigger_time_values=element.getUseValuesFromTriggerTime()
            or not element.isSetUseValuesFromTriggerTime(),
            priority=self._optional(element.getPriority()),
            delay=delay,
        )
        return event, values

    def _delay(self, element: Any) -> int | None:
        """An event without a queue costs less, so a delay that is 0 is locked at that."""
        delay = self._optional(element.getDelay())
        if delay is None or not self._symbols.is_constant(delay) or self._builder.start[delay] != 0:
            return delay
        self._builder.lock(delay, "it is an event's delay")
        return None

    def _optional(self, element: Any) -> int | None:
        if element is None or not element.isSetMath():
            return None
        return self._symbols.translate(element.getMath(), may_draw=True)

    def _assignment(self, target: str, value: int) -> tuple[int, int]:
        builder = self._builder
        variable = self._symbols.variable(target)
        stored = builder.stored(variable, self._symbols.amount(target, value))
        if builder.variables[variable].kind is Kind.SPECIES and self._graph[value].op is Op.NUMBER:
            count = builder.start[stored]
            if not math.isnan(count):
                check_count(count, f"it sets {target!r} to")
        return variable, stored

    def _sizes_may_change(
        self, event: Event, values: _Values, ranked: dict[int, list[Event]]
    ) -> bool:
        """Between the trigger, which fixes a concentration, and the firing.

        Without a delay only a priority can demand that: otherwise any order will do.
        """
        compartments = filter(None, map(self._symbols.divisor, values))
        sizes = list(map(self._symbols.meaning, compartments))
        if not event.uses_trigger_time_values or all(map(self._symbols.is_constant, sizes)):
            return False
        if event.delay is not None:
            return True
        return event.priority is not None and any(
            other is not event and (other.trigger == event.trigger or other.delay is not None)
            for variable in self._graph.variables_in(*sizes)
            for other in ranked.get(variable, [])
        )

    def _in_two_steps(self, event: Event, values: _Values) -> list[Event]:
        """The firing only hands its values to a second event, which at once makes them amounts."""
        graph = self._graph
        flag = self._internal(f"{event.name}.firing")
        held = {target: self._internal(f"{event.name}.{target}.new") for target in values}
        handed = ((flag, graph.number(1)), *((held[target], values[target]) for target in values))
        assigned = [self._assignment(target, graph.variable(held[target])) for target in values]
        assigned += [(variable, graph.number(0)) for variable, _ in handed]
        second = Event(
            f"{event.name}.assign",
            graph.variable(flag),
            tuple(assigned),
            priority=graph.number(math.inf),
        )
        return [replace(event, assignments=handed), second]

    def _internal(self, name: str) -> int:
        builder = self._builder
        variable = builder.declare(name, Kind.PARAMETER)
        builder.set_initial(variable, self._graph.number(0))
        builder.variables[variable] = replace(builder.variables[variable], is_internal=True)
        return variable
