"""Which expressions can change between two switches."""

from __future__ import annotations

from collections.abc import Set

from ssa_kernels.model.expressions import DRAWS, Graph, Op

_SPECIES, _TIME, _RULES, _OTHER = 1, 2, 4, 8


class Dependence:
    def __init__(self, graph: Graph, reacting: Set[int], flowing: Set[int] = frozenset()) -> None:
        """The variables that reactions change, and those that rate rules do."""
        self._graph = graph
        self._reacting = reacting
        self._flowing = flowing
        self._flags: list[int] = []

    def never_hoist(self, *variables: int) -> None:
        """For nodes that nothing uses yet."""
        for node in variables:
            self._of(node)
            self._flags[node] = _OTHER

    def on_reactions(self, expression: int) -> bool:
        return bool(self._of(expression) & _SPECIES)

    def on_time(self, expression: int) -> bool:
        """Also by way of a rate rule."""
        return bool(self._of(expression) & _TIME)

    def on_rules(self, expression: int) -> bool:
        return bool(self._of(expression) & _RULES)

    def is_constant(self, expression: int) -> bool:
        return not self._of(expression)

    def species_in(self, expression: int) -> set[int]:
        """Those that reactions change. It skips constant parts, which many laws may share."""
        seen, pending = {expression}, [expression]
        while pending:
            args = set(filter(self.on_reactions, self._graph[pending.pop()].args)) - seen
            seen |= args
            pending += args
        nodes = map(self._graph.__getitem__, filter(self.on_reactions, seen))
        return {int(node.value) for node in nodes if node.op is Op.VARIABLE}

    def _of(self, expression: int) -> int:
        while len(self._flags) <= expression:  # the graph may have grown
            op, args, value = self._graph[len(self._flags)]
            flags = _TIME if op is Op.TIME else _OTHER if op in DRAWS else 0
            if op is Op.VARIABLE and int(value) in self._reacting:
                flags = _SPECIES
            elif op is Op.VARIABLE and int(value) in self._flowing:
                flags = _TIME | _RULES
            elif op not in (Op.TIME_SIGN, Op.TIME_FLOOR):  # these change only at switches
                for arg in args:
                    flags |= self._flags[arg]
            self._flags.append(flags)
        return self._flags[expression]
