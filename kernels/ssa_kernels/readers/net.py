"""BioNetGen's `.net` files: the networks that it generates from rules."""

from __future__ import annotations

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterator

from ssa_kernels import infix
from ssa_kernels.errors import KernelsError, ModelError, UnsupportedModelError
from ssa_kernels.model.expressions import Op
from ssa_kernels.model.functions import call
from ssa_kernels.model.network import Kind, Network, Observable
from ssa_kernels.readers.builder import NetworkBuilder
from ssa_kernels.readers.limits import MAX_REACTIONS, MAX_VARIABLES, check_limit
from ssa_kernels.readers.messages import definition_order, located
from ssa_kernels.readers.net_tables import METHOD, parse_with_tables

_NAME = r"[A-Za-z_]\w*"
_INDEX = r"\d{1,9}"
_DEFINES = r"(?:\s*=\s*|\s+)"
# What a line of each block looks like, and an example for error messages.
_LINES = {
    "parameters": (rf"(?:{_INDEX}\s+)?({_NAME}){_DEFINES}(\S.*)", "1 kon 0.01"),
    "species": (rf"({_INDEX})\s+(\S+)\s+(\S.*)", "1 A(b) 100"),
    "reactions": (rf"({_INDEX})\s+([\d,]+)\s+([\d,]+)\s+(\S.*)", "1 1,2 3 kon"),
    "groups": (rf"(?:{_INDEX}\s+)?({_NAME})(?:\s+(\S.*))?", "1 Total 1,2*3"),
    "functions": (rf"(?:{_INDEX}\s+)?({_NAME})(?:\(\s*\))?{_DEFINES}(\S.*)", "1 rate() k*Total"),
}
_FIXED = re.compile(r"(@\w+::?)?\$")
_FILLED_LINE = re.compile(r"^[^\S\n]*([^\s#][^#\n]*)", re.MULTILINE)
_NAMED_LAW = re.compile(r"(?:(\S+)\*)?(Sat|MM|Hill)\s+([\w.].*)")
# As BioNetGen's Network3 computes them, for a substrate x, all enzymes e, and constants p.
_FREE_SUBSTRATE = "((x - e - p1 + sqrt((x - e - p1)^2 + 4*p1*x))/2)"
_MICHAELIS_MENTEN = f"p0*e*{_FREE_SUBSTRATE}/(p1 + {_FREE_SUBSTRATE})"
_HILL = "p0*x^p2/(p1^p2 + x^p2)"

_Line = tuple[int, tuple[str, ...]]
"""A line's number and its fields."""


def read_net(text: str, builder: NetworkBuilder) -> Network:
    return _NetReader(_blocks(text, builder), builder).read()


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are not blank, without their comments."""
    number, position = 1, 0
    for match in _FILLED_LINE.finditer(text):
        number += text.count("\n", position, match.start())
        position = match.start()
        yield number, " ".join(match[1].split())


def _blocks(text: str, builder: NetworkBuilder) -> dict[str, list[_Line]]:
    patterns = {name: re.compile(pattern, re.ASCII) for name, (pattern, _) in _LINES.items()}
    blocks: dict[str, list[_Line]] = {name: [] for name in _LINES}
    block = ""
    for number, line in _lines(text):
        word, _, title = line.lower().partition(" ")
        if word == "begin" and not block:
            block = "" if title == "model" else title
            if block not in _LINES and difflib.get_close_matches(block[:40], _LINES, 1, 0.8):
                builder.warnings.add("These blocks are skipped, and look misspelt: {}.", block[:40])
        elif word == "end" and title == block:
            block = ""
        elif word in ("begin", "end") and title != "model":
            expected = f"end {block[:40]}" if block else "begin"
            raise ModelError(f"line {number}: expected {expected!r} but found {line[:80]!r}")
        elif block in blocks and (match := patterns[block].fullmatch(line)):
            blocks[block].append((number, match.groups("")))
            limit = MAX_REACTIONS if block == "reactions" else MAX_VARIABLES
            check_limit(len(blocks[block]), limit, block)
        elif block in blocks:
            _refuse_rules(text)
            raise ModelError(
                f"line {number}: expected a line like {_LINES[block][1]!r} in the {block} block, "
                f"but found {line[:80]!r}"
            )
    if block:
        raise ModelError(f"the file ends before {f'end {block[:40]}'!r}; it may be cut short")
    _refuse_rules(text)
    return blocks


def _refuse_rules(text: str) -> None:
    has_rules = re.search(r"begin\s+reaction[ _]rules", text)
    if has_rules and not re.search(r"begin\s+reactions", text):
        raise UnsupportedModelError(
            "this is a BioNetGen rule file (.bngl). Run its generate_network() action in "
            "BioNetGen, and use the .net file that this writes"
        )


class _NetReader:
    def __init__(self, blocks: dict[str, list[_Line]], builder: NetworkBuilder) -> None:
        self._blocks = blocks
        self._builder = builder
        self._graph = builder.graph
        self._species: dict[str, int] = {}
        self._symbols: dict[str, int] = {}
        self._rates: dict[str, int] = {}
        self._names = {
            fields[0]
            for block in ("parameters", "groups", "functions")
            for _, fields in blocks[block]
        }

    def read(self) -> Network:
        self._each("species", self._declare_species)
        self._each("parameters", self._declare_parameter)
        self._each("parameters", lambda name, value: self._initial(self._variable(name), value))
        self._each("species", lambda index, _, value: self._initial(self._member(index), value))
        self._each("groups", self._group)
        self._functions()
        self._each("reactions", self._reaction)
        return self._builder.finish("")

    def _each(self, block: str, read: Callable[..., None]) -> None:
        for number, fields in self._blocks[block]:
            try:
                read(*fields)
                self._builder.check_size()
            except KernelsError:
                with located(f"line {number}"):
                    raise

    def _parse(self, text: str) -> int:
        return parse_with_tables(text, self._graph, self._symbols.__getitem__)

    def _define(self, name: str, expression: int) -> None:
        if name in self._symbols:
            raise ModelError(f"{name[:80]!r} is defined twice")
        self._symbols[name] = expression

    def _public(self, name: str) -> str:
        """Species are S1, S2, ..., so anything else of such a name gives way."""
        if name[0] != "S" or name[1:] not in self._species:
            return name
        public = name + "_"
        while public in self._names:
            public += "_"
        self._builder.warnings.add("Renamed, as species k is Sk: {}.", f"{name} to {public}")
        return public

    def _variable(self, parameter: str) -> int:
        return int(self._graph[self._symbols[parameter]].value)

    def _member(self, index: str) -> int:
        if index not in self._species:
            raise ModelError(f"there is no species {index[:40]!r}")
        return self._species[index]

    def _declare_species(self, index: str, pattern: str, _amount: str) -> None:
        if index in self._species or int(index) == 0:
            raise ModelError(f"species need distinct numbers from 1 on, so {index} will not do")
        kind = Kind.BOUNDARY if _FIXED.match(pattern) else Kind.SPECIES
        self._species[index] = self._builder.declare(f"S{index}", kind)

    def _declare_parameter(self, name: str, _value: str) -> None:
        variable = self._builder.declare(self._public(name), Kind.PARAMETER)
        self._define(name, self._graph.variable(variable))

    def _initial(self, variable: int, text: str) -> None:
        self._builder.set_initial(variable, self._parse(text))

    def _group(self, name: str, members: str) -> None:
        check_limit(members.count(","), MAX_VARIABLES, "species in a group")
        terms = []
        for member in members.replace(" ", "").split(",") if members else ():
            weight, _, index = member.rpartition("*")
            count = self._graph.variable(self._member(index))
            terms.append(self._graph.apply(Op.MUL, self._rate(weight), count) if weight else count)
        total = call(self._graph, "plus", terms)
        self._define(name, self._builder.in_units(total))
        self._builder.observables.append(Observable(self._public(name), total))

    def _functions(self) -> None:
        lines = self._blocks["functions"]
        uses = {name: infix.NAME.findall(METHOD.sub("", text)) for _, (name, text) in lines}
        order = definition_order(uses)
        rank = {name: position for position, name in enumerate(order)}
        lines.sort(key=lambda line: rank[line[1][0]])
        self._each("functions", self._function)

    def _function(self, name: str, text: str) -> None:
        self._define(name, self._parse(text))
        self._builder.observables.append(Observable(self._public(name), self._symbols[name]))

    def _rate(self, text: str) -> int:
        if text not in self._rates:
            self._rates[text] = self._parse(text)
        return self._rates[text]

    def _side(self, text: str) -> list[int]:
        if len(text) > infix.MAX_LENGTH:
            raise ModelError(f"a list of species is longer than {infix.MAX_LENGTH:,} characters")
        return [self._member(index) for index in text.split(",") if index != "0"]

    def _reaction(self, index: str, left: str, right: str, rate: str) -> None:
        reactants = self._side(left)
        factors = self._reactant_factors(reactants)
        named = _NAMED_LAW.fullmatch(rate) if " " in rate else None
        if named:
            law = self._named_law(named, reactants, factors)
        else:
            law = call(self._graph, "times", [self._rate(rate), *factors])
        self._builder.add_channel(
            f"R{index}", law, Counter(reactants), Counter(self._side(right)), mass_action=not named
        )

    def _reactant_factors(self, reactants: list[int]) -> list[int]:
        """n, n - 1, ... for each reactant. The file's rate already has the symmetry factor."""
        graph, factors = self._graph, []
        taken: dict[int, int] = {}
        for species in reactants:
            available = graph.variable(species)
            if species in taken:
                available = graph.apply(Op.SUB, available, graph.number(taken[species]))
                if self._builder.variables[species].kind is Kind.BOUNDARY:  # may be fractional
                    available = graph.apply(Op.MAX, available, graph.number(0))
            taken[species] = taken.get(species, 0) + 1
            factors.append(self._builder.in_units(available))
        return factors

    def _named_law(self, match: re.Match[str], reactants: list[int], factors: list[int]) -> int:
        graph, multiplier, name = self._graph, match[1], match[2]
        constants = list(map(self._rate, match[3].split()))
        counts = [self._builder.in_units(graph.variable(species)) for species in reactants]
        names = {f"p{i}": constant for i, constant in enumerate(constants)}
        if name == "Sat" and len(constants) <= len(counts) + 1:
            law = call(graph, "times", [constants[0], *factors]) if constants[1:] else constants[0]
            for half, count in zip(constants[1:], counts, strict=False):
                law = graph.apply(Op.DIV, law, graph.apply(Op.ADD, half, count))
        elif name == "Hill" and len(constants) == 3 and counts:
            names["x"] = counts[0]
            law = call(graph, "times", [infix.parse(_HILL, graph, names.__getitem__), *factors[1:]])
        elif name == "MM" and len(constants) == 2 and counts[1:]:
            names |= {"x": counts[0], "e": call(graph, "plus", counts[1:])}
            law = infix.parse(_MICHAELIS_MENTEN, graph, names.__getitem__)
        else:
            raise UnsupportedModelError(
                f"the law {name} does not take {len(constants)} constant(s) with "
                f"{len(counts)} reactant(s); write the rate as a function"
            )
        return graph.apply(Op.MUL, self._rate(multiplier), law) if multiplier else law
