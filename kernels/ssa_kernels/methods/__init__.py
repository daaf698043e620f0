"""From a reaction network to the source and tables that a backend runs."""

from __future__ import annotations

from ssa_kernels.methods.description import describe_channels, describe_events, describe_variables
from ssa_kernels.methods.direct import direct_method, suits_direct_method
from ssa_kernels.methods.grouped import grouped_method
from ssa_kernels.methods.kinetics import Kinetics
from ssa_kernels.methods.tables import common_tables, state_variables
from ssa_kernels.model.expressions import Graph, Node
from ssa_kernels.model.network import Kind, Network
from ssa_kernels.runtime.program import MODEL, Program, pack_channels


def lower(network: Network) -> Program:
    """The model alone decides the method, so that every backend gives the same samples."""
    kinetics = Kinetics(network)
    method = direct_method(kinetics) if suits_direct_method(kinetics) else grouped_method(kinetics)
    tables = MODEL.pack(**method.fields, **common_tables(kinetics))

    species = [
        variable.name for variable in network.variables if variable.kind is not Kind.PARAMETER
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
        work_per_event=method.work_per_event,
        packed_channels=pack_channels(describe_channels(network)),
        source=method.source,
        tables=tables,
        slot_count=kinetics.assembler.slot_count,
        slot_of=tuple(kinetics.slot_of),
        observable_nodes=nodes,
        observable_roots=observables,
    )


def _observables(network: Network) -> tuple[tuple[Node, ...], dict[str, int]]:
    """A graph of the observables alone, which is all that requests need of the model's."""
    graph = Graph()
    moved: dict[int, int] = {}
    for position in network.graph.reachable(o.expression for o in network.observables):
        node = network.graph[position]
        moved[position] = graph.add(node._replace(args=tuple(moved[arg] for arg in node.args)))
    return tuple(graph.nodes), {o.name: moved[o.expression] for o in network.observables}
