"""Which expressions can change between two switches."""

from __future__ import annotations

from collections.abc import Set

from ssa_kernels.model.expressions import Graph, Op

_SPECIES, _TIME = 1, 2


class Dependence:
    def __init__(self, graph: Graph, reacting: Set[int]) -> None:
        self._graph = graph
        self._reacting = reacting
        self._flags: list[int] = []

    def on_reactions(self, expression: int) -> bool:
        return bool(self._of(expression) & _SPECIES)

    def on_time(self, expression: int) -> bool:
        return bool(self._of(expression) & _TIME)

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
            flags = _TIME if op is Op.TIME else 0
            if op is Op.VARIABLE and int(value) in self._reacting:
                flags = _SPECIES
            elif op not in (Op.TIME_SIGN, Op.TIME_FLOOR):  # these change only at switches
                for arg in args:
                    flags |= self._flags[arg]
            self._flags.append(flags)
        return self._flags[expression]
