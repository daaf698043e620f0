"""Compiles what a request reports: names in the model, or formulas of them."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from ssa_kernels.errors import LimitError, ModelError, RequestError
from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.infix import parse
from ssa_kernels.model.network import Kind
from ssa_kernels.runtime.bytecode import INTERPRETER, Assembler
from ssa_kernels.runtime.names import unknown_name
from ssa_kernels.runtime.program import Program, VariableInfo
from ssa_kernels.runtime.trajectory.state import State
from ssa_kernels.runtime.variants import STOPPED

MAX_FORMULA_CHARACTERS = 100_000
"""In all of a request's formulas together."""
_CACHED_PER_PROGRAM, _CACHED_CHARACTERS = 16, 4096
_CONDITIONS = (Op.NOT, Op.LT, Op.LE, Op.EQ, Op.AND, Op.OR)
_OUTPUTS = INTERPRETER.struct("Outputs")


class Outputs:
    """With the state that is saved beside them, in which the `varied` variables are too."""

    def __init__(
        self, program: Program, names: tuple[str, ...], varied: Iterable[str] = ()
    ) -> None:
        if not names:
            raise RequestError("nothing in the model changes, so name what to report")
        name, repeats = Counter(names).most_common(1)[0]
        if repeats > 1:
            raise RequestError(f"the output {name[:100]!r} is asked for twice")
        known = program.index_of.keys() | program.observable_roots.keys()
        if sum(len(name) for name in names if name not in known) > MAX_FORMULA_CHARACTERS:
            raise LimitError(
                f"output formulas are limited to {MAX_FORMULA_CHARACTERS:,} characters"
            )

        graph = Graph(program.observable_nodes)

        def resolve(name: str) -> int:
            if name in program.observable_roots:
                return program.observable_roots[name]
            if name == "time" and name not in known:
                return graph.time()
            if name not in known and name not in ("pi", "true", "false"):
                raise unknown_name(name, [*program.index_of, *program.observable_roots])
            return graph.variable(program.index_of[name])

        roots = []
        for name in names:
            try:
                roots.append(resolve(name) if name in known else parse(name, graph, resolve))
            except ModelError as error:
                raise RequestError(f"cannot read the output {name[:100]!r}: {error}") from None

        assembler = Assembler(graph, program.slot_of, program.slot_count)
        self.names = names
        self.variables = graph.variables_in(*roots)
        routines = [assembler.routine(root) for root in roots]
        self.state = State(program, varied)
        self.tables = self.state.tables | _OUTPUTS.arrays(
            outputs=routines, code=assembler.code, literals=assembler.literals
        )
        self.slot_count = -(-assembler.slot_count // 8) * 8
        """With the scratch that formulas need, and in whole 64-byte lines."""
        self.real = [
            index
            for index, (op, _, variable) in enumerate(map(graph.__getitem__, roots))
            if op is not Op.VARIABLE or not _is_count(program.variables[int(variable)])
        ]
        """The outputs that need not be counts."""
        self.conditions = {
            name for name, root in zip(names, roots, strict=True) if graph[root].op in _CONDITIONS
        }
        """The outputs that are 1 or 0."""
        places = {output: place for place, output in enumerate(self.real)}
        self.real_places = array("i", [places.get(i, -1) for i in range(len(names))]).tobytes()


def _is_count(variable: VariableInfo) -> bool:
    return variable.kind is Kind.SPECIES or variable.name == STOPPED


def internal_state(program: Program) -> list[str]:
    """The part of the state that only a continuation needs."""
    return [each.name for each in program.variables if each.is_internal]


def shown_state(program: Program) -> tuple[str, ...]:
    internal = set(internal_state(program))
    return tuple(name for name in program.state_names if name not in internal)


def default_outputs(program: Program) -> tuple[str, ...]:
    """The species, or else what rules and events change."""
    species = program.default_outputs
    if program.variables and program.variables[-1].is_internal:  # counters are species too
        internal = set(internal_state(program))
        species = tuple(name for name in species if name not in internal)
    return species or shown_state(program) + program.observables


_cache: WeakKeyDictionary[Program, dict[tuple[str, ...], Outputs]] = WeakKeyDictionary()


def compile_outputs(program: Program, names: tuple[str, ...]) -> Outputs:
    """No names means the default ones."""
    compiled = _cache.get(program) or _cache.setdefault(program, {})
    outputs = compiled.get(names)
    if outputs is None:
        if len(compiled) >= _CACHED_PER_PROGRAM:
            compiled.clear()
        outputs = Outputs(program, names or default_outputs(program))
        if sum(map(len, names)) <= _CACHED_CHARACTERS:  # nobody counts the cache's bytes
            compiled[names] = outputs
    return outputs
