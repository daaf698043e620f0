"""Which reaction comes next: chooses a network's method, and makes its source and tables."""

from __future__ import annotations

from ssa_kernels.methods.blocked import BLOCKED
from ssa_kernels.methods.description import describe_channels, describe_events, describe_variables
from ssa_kernels.methods.direct import DIRECT
from ssa_kernels.methods.grouped import GROUPED
from ssa_kernels.methods.kinetics import Kinetics, Method
from ssa_kernels.methods.leap import leaping
from ssa_kernels.methods.tables import common_tables, features_of
from ssa_kernels.model.delays import DEFAULT_MAX_PENDING, with_queues
from ssa_kernels.model.expressions import Graph, Node
from ssa_kernels.model.network import Kind, Network
from ssa_kernels.runtime.program import Program, pack_channels
from ssa_kernels.runtime.trajectory.state import state_variables


def choose(kinetics: Kinetics) -> Method:
    """Part of the numerics version. No backend has a say, so that all give the same samples."""
    return next(method for method in (DIRECT, BLOCKED, GROUPED) if method.supports(kinetics))


def lower(
    network: Network, max_pending: int = DEFAULT_MAX_PENDING, tolerance: float = 0.0
) -> Program:
    """It is exact, unless a tolerance asks for leaping."""
    network = with_queues(network, max_pending)
    kinetics = Kinetics(network)
    method = leaping(tolerance) if tolerance else choose(kinetics)
    generated = method.generate(kinetics)
    tables = method.header.struct("Tables").pack(**generated.tables, **common_tables(kinetics))

    species = [
        variable.name
        for variable in network.variables
        if variable.kind is not Kind.PARAMETER and not variable.is_internal
    ]
    species += [observable.name for observable in network.observables if observable.is_species]
    nodes, observables = _observables(network)
    return Program(
        name=network.name,
        method=method.name,
        variables=describe_variables(network),
        default_outputs=tuple(species),
        state_names=tuple(network.variables[index].name for index in state_variables(network)),
        events=describe_events(network),
        warnings=network.warnings,
        channel_count=len(network.channels),
        work_per_event=generated.work_per_event,
        packed_channels=pack_channels(describe_channels(network)),
        source=features_of(kinetics) + generated.source + method.header.include,
        tables=tables,
        slot_count=kinetics.assembler.slot_count,
        slot_of=tuple(kinetics.slot_of),
        observable_nodes=nodes,
        observable_roots=observables,
        spreads=method.spreads,
        tolerance=tolerance,
    )


def _observables(network: Network) -> tuple[tuple[Node, ...], dict[str, int]]:
    """A graph of the observables alone, which is all that requests need of the model's."""
    graph = Graph()
    moved: dict[int, int] = {}
    for position in network.graph.reachable(o.expression for o in network.observables):
        node = network.graph[position]
        moved[position] = graph.add(node._replace(args=tuple(moved[arg] for arg in node.args)))
    return tuple(graph.nodes), {o.name: moved[o.expression] for o in network.observables}
