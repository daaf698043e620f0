"""What a method starts from, which is a network's laws and triggers, and what it makes of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from ssa_kernels.errors import LimitError
from ssa_kernels.methods.windows import Windows
from ssa_kernels.model.dependence import Dependence
from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.network import Channel, Kind, Network
from ssa_kernels.model.products import Products
from ssa_kernels.model.timing import StepwiseTime
from ssa_kernels.runtime.bytecode import Assembler
from ssa_kernels.runtime.packing import Fields, Header
from ssa_kernels.runtime.program import WorkPerEvent

MAX_CHANGE = 2**31 - 1


class Kinetics:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.graph = Graph(network.graph.nodes)
        for channel in network.channels:
            if any(abs(amount) > MAX_CHANGE for _, amount in channel.changes):
                raise LimitError(f"reaction {channel.name} changes a count by over {MAX_CHANGE:,}")

        reacting = {species for channel in network.channels for species, _ in channel.changes}
        self.reacting_count = len(reacting)
        order = sorted(range(len(network.variables)), key=lambda index: index not in reacting)
        self.slot_of = [0] * len(order)
        """For each variable. The species that reactions change come first."""
        for slot, variable in enumerate(order):
            self.slot_of[variable] = slot

        rates = {i: each.rate for i, each in enumerate(network.variables) if each.rate is not None}
        self.dependence = dependence = Dependence(self.graph, reacting, rates.keys())
        self.time = StepwiseTime(self.graph, dependence)
        self.bare_laws = [self.time.rewrite(channel.law) for channel in network.channels]
        self.triggers = [self.time.rewrite(event.trigger) for event in network.events]
        self.rates = {variable: self.time.rewrite(rate) for variable, rate in rates.items()}
        self.assembler = Assembler(self.graph, self.slot_of, len(order), dependence.is_constant)
        self.trigger_slots = [self.assembler.allocate() for _ in network.events]
        self.watches = [
            (trigger, slot)
            for trigger, slot in zip(self.triggers, self.trigger_slots, strict=True)
            if dependence.on_reactions(trigger) and not dependence.on_time(trigger)
        ]
        """Conditions whose change by a reaction is a switch, each with the operand of its value."""

        self.formulas = [*self.bare_laws, *self.triggers, *self.rates.values()]
        self.windows = None
        simple_laws = self.bare_laws
        if rates or any(map(dependence.on_time, self.formulas)):
            self.windows = Windows(
                self.graph,
                dependence,
                self.time,
                self.assembler,
                self.bare_laws,
                self.triggers,
                self.rates,
            )
            self.bare_laws, simple_laws = self.windows.bounds, self.windows.simple_bounds
            if dependence.on_reactions(upset := self.windows.upset(self.trigger_slots)):
                self.watches.append((upset, self.assembler.constant(self.graph.number(0))))
        self.laws = list(map(self._guarded, network.channels, self.bare_laws))
        """With bounds in place of those that vary smoothly."""
        self.simple_laws = list(map(self._guarded, network.channels, simple_laws))
        """The same, unless windows have simpler bounds that usually hold."""
        roots = self.laws + self.triggers + self.simple_laws + [watch for watch, _ in self.watches]
        self.products = Products(self.graph, dependence.is_constant, roots)

    @cached_property
    def counters(self) -> list[int]:
        """The species that a variant has added, in the order of their slots, which are the last."""
        variables = enumerate(self.network.variables)
        return [i for i, each in variables if each.is_internal and each.kind is Kind.SPECIES]

    @cached_property
    def unread_counters(self) -> int:
        """How many of the last species are counters that no formula reads."""
        read = self.graph.variables_in(*self.formulas) if self.counters else set()
        return len(list(takewhile(lambda index: index not in read, reversed(self.counters))))

    def _guarded(self, channel: Channel, law: int) -> int:
        graph = self.graph
        for species, count in channel.requires:
            present = graph.apply(Op.LE, graph.number(count), graph.variable(species))
            law = graph.apply(Op.SELECT, present, law, graph.number(0))
        return law


class Generated(NamedTuple):
    source: str
    """What goes before the method's header."""
    tables: Fields
    work_per_event: WorkPerEvent


class Method(NamedTuple):
    name: str
    header: Header
    """It has the method's step, and its `Tables`."""
    supports: Callable[[Kinetics], bool]
    generate: Callable[[Kinetics], Generated]
    spreads: bool = False
    """As in `Program`."""
