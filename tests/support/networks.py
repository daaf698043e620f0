"""Looking at what a reader made of a model, and writing small SBML files."""

import libsbml

from ssa_kernels.model.expressions import Graph, Node, Op
from ssa_kernels.model.formatting import format_expression
from ssa_kernels.model.network import Variable
from ssa_kernels.model.values import StartValues
from ssa_kernels.readers import read_model


class Read:
    """A model, read. Keyword arguments named `values` override initial values, as --set does."""

    def __init__(self, text, molecules_per_unit=None, dialect=""):
        content = text if isinstance(text, bytes) else text.encode()
        self.network = read_model(content, molecules_per_unit, dialect)
        self.names = [variable.name for variable in self.network.variables]
        self.variables = dict(zip(self.names, self.network.variables, strict=True))
        self.warnings = "\n".join(self.network.warnings)

    def value(self, expression, at=0.0, /, **values):
        return self._evaluator(at, values)[expression]

    def _evaluator(self, at, values):
        nodes = self.network.graph.nodes
        graph = Graph(Node(Op.NUMBER, (), at) if node.op is Op.TIME else node for node in nodes)
        variables = list(self.network.variables)
        for name, value in values.items():
            kind = self.variables[name].kind
            variables[self.names.index(name)] = Variable(name, kind, graph.number(value))
        return StartValues(graph, variables)

    def initial(self, name, /, **values):
        return self.value(self.variables[name].initial, **values)

    def rates(self, at=0.0, /, **values):
        evaluator = self._evaluator(at, values)
        return [evaluator[channel.law] for channel in self.network.channels]

    def observed(self, at=0.0, /, **values):
        evaluator = self._evaluator(at, values)
        return {o.name: evaluator[o.expression] for o in self.network.observables}

    def changes(self):
        return [self._named(channel.changes) for channel in self.network.channels]

    def requires(self):
        return [self._named(channel.requires) for channel in self.network.channels]

    def meaning(self):
        """Everything that decides a simulation, in a form that compares across files."""
        return (
            [(v.name, v.kind, self._text(v.initial)) for v in self.network.variables],
            [(self._text(c.law), c.changes, c.requires) for c in self.network.channels],
            [(o.name, self._text(o.expression)) for o in self.network.observables],
            [
                (
                    self._text(event.trigger),
                    [(target, self._text(value)) for target, value in event.assignments],
                    event.priority and self._text(event.priority),
                )
                for event in self.network.events
            ],
        )

    def _named(self, pairs):
        return {self.names[index]: count for index, count in pairs}

    def _text(self, expression):
        return format_expression(self.network.graph, expression, self.names, limit=100_000)


def mathml(formula):
    text = libsbml.writeMathMLToString(libsbml.parseL3Formula(formula))
    return text.partition("?>")[2]


def sbml(*, level=3, root="", model="", definitions="", **lists):
    """A document from its lists: `species="..."` becomes <listOfSpecies>...</listOfSpecies>.

    Attributes that Level 3 requires are left out where they do not matter, as in real files.
    """
    lists.setdefault("compartments", '<compartment id="cell" size="1"/>')
    order = (
        "functionDefinitions compartments species parameters initialAssignments rules reactions "
        "events"
    )
    body = "".join(
        f"<listOf{tag}>{lists.pop(name)}</listOf{tag}>"
        for name in order.split()
        if name in lists and (tag := name[0].upper() + name[1:])
    )
    body += lists.pop("extra", "")
    assert not lists
    version, path = (1, "level3/version1/core") if level == 3 else (4, "level2/version4")
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<sbml xmlns="http://www.sbml.org/sbml/{path}" '
        f'level="{level}" version="{version}" {root}>'
        f'<model id="main" {model}>{body}</model>{definitions}</sbml>'
    )


def species(name, amount, extra='hasOnlySubstanceUnits="true"'):
    return f'<species id="{name}" compartment="cell" initialAmount="{amount}" {extra}/>'


def decay(name, law, *, attributes="", reference="/>", local=""):
    """A reaction that removes a species. The law is infix, or MathML if it starts with `<`."""
    if law.startswith("<"):
        math = f'<math xmlns="http://www.w3.org/1998/Math/MathML">{law}</math>'
    else:
        math = mathml(law)
    return (
        f'<reaction id="lose_{name}" {attributes}><listOfReactants>'
        f'<speciesReference species="{name}" {reference}</listOfReactants>'
        f"<kineticLaw>{math}{local}</kineticLaw></reaction>"
    )
