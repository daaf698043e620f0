"""A law's bounds hold at every moment of a window, whatever the formula."""

import math

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ssa_kernels.infix import parse
from ssa_kernels.model.dependence import Dependence
from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.intervals import Enclosure, Interval

NAMES = ["X", "k", "y", "t0", "t1", "y0", "y1"]
UNARY = ["-({})", "abs({})", "sqrt({})", "exp({})", "ln({})", "sin({})", "cos({})", "atan({})"]
UNARY += ["floor({})", "!({})", "({})^2", "({})^3", "({})^-1", "({})^-2", "({})^1.5", "({})^k"]
BINARY = [f"({{}}) {op} ({{}})" for op in ["+", "-", "*", "*", "/", "^", "<", "<=", "==", "&&"]]
BINARY += ["({}) || ({})", "min({}, {})", "max({}, {})"]
NUMPY = {
    **{op: getattr(np, op.name.lower()) for op in Op if hasattr(np, op.name.lower())},
    **{Op.NEG: np.negative, Op.SUB: np.subtract, Op.MUL: np.multiply, Op.DIV: np.divide},
    **{Op.POW: np.power, Op.MIN: np.minimum, Op.MAX: np.maximum, Op.ATAN: np.arctan},
    **{Op.LT: np.less, Op.LE: np.less_equal, Op.EQ: np.equal, Op.NOT: np.logical_not},
    **{Op.AND: np.logical_and, Op.OR: np.logical_or, Op.SELECT: np.where},
}

formulas = st.recursive(
    st.sampled_from(["time", "time", "y", "y", "X", "X", "k", "2", "0.5"]),
    lambda inner: st.one_of(
        st.builds(str.format, st.sampled_from(UNARY), inner),
        st.builds(str.format, st.sampled_from(BINARY), inner, inner),
        st.builds(str.format, st.sampled_from(BINARY), inner, inner),
        st.builds("if({}, {}, {})".format, inner, inner, inner),
    ),
    max_leaves=7,
)


def evaluate(graph, variables, time):
    values = []
    for op, args, value in graph.nodes:
        if args:
            values.append(np.asarray(NUMPY[op](*(values[arg] for arg in args)), float))
        else:
            leaf = time if op is Op.TIME else value
            values.append(variables[int(value)] if op is Op.VARIABLE else leaf)
    return values


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(formulas, st.booleans())
@example("time / if(y, exp(time), -X)", False)
def test_bounds_hold(formula, assumes):
    graph = Graph()
    nodes = dict(zip(NAMES, map(graph.variable, range(7)), strict=True))
    root = parse(formula, graph, nodes.__getitem__)
    parts = graph.reachable([root])
    leaves = {
        graph.time(): Interval(nodes["t0"], nodes["t1"]),
        nodes["y"]: Interval(nodes["y0"], nodes["y1"]),
    }
    assumed = set() if assumes else None
    low, high = Enclosure(graph, Dependence(graph, {0}, {2}), leaves, assumed)[root]

    random, windows = np.random.default_rng(1), (300, 1)
    t0, y0, k = random.normal(1, 2, (3, *windows))
    t1, y1 = np.array([t0, y0]) + 10 ** random.uniform(-2, 1, (2, *windows))
    time, y = (a + (b - a) * random.random((300, 40)) for a, b in [(t0, t1), (y0, y1)])
    counts = random.integers(0, 4, windows).astype(float)
    with np.errstate(all="ignore"):
        values = evaluate(graph, [counts, k, y, t0, t1, y0, y1], time)
        applies = np.ones(time.shape, bool)
        for node in parts:
            applies &= np.isfinite(values[node])
        for node in assumed or ():
            applies &= values[node] >= 0
        slack = 1e-9 * (np.abs(values[root]) + 1)
        is_outside = (values[root] < values[low] - slack) | (values[root] > values[high] + slack)
    assert not (is_outside & applies).any()


def test_a_hill_law_s_bounds_are_its_values_at_the_ends():
    graph = Graph()
    nodes = dict(zip(NAMES, map(graph.variable, range(7)), strict=True))
    root = parse("8/(1 + (X/(1 + (y/k)^2))^2)", graph, nodes.__getitem__)
    leaves = {nodes["y"]: Interval(nodes["y0"], nodes["y1"])}
    ends = Enclosure(graph, Dependence(graph, {0}, {2}), leaves)[root]
    values = evaluate(graph, [10.0, 2.0, math.nan, 0, 0, 2.0, 4.0], 0)
    assert np.allclose([values[end] for end in ends], [8 / 26, 8 / 5])
