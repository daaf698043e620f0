import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ssa_kernels.errors import ModelError, RequestError
from ssa_kernels.infix import MAX_DEPTH, MAX_LENGTH, format_expression, parse
from ssa_kernels.model.expressions import Graph, Op
from ssa_kernels.model.network import Kind, Variable
from ssa_kernels.model.values import StartValues

VALUES = {"A": 3, "B": 0.25, "R1.k": 7}


def parsed(text, graph):
    nodes = {name: graph.variable(index) for index, name in enumerate(VALUES)}
    return parse(text, graph, nodes.__getitem__)


def evaluate(text):
    graph = Graph()
    variables = [Variable(name, Kind.PARAMETER, graph.number(v)) for name, v in VALUES.items()]
    return StartValues(graph, variables)[parsed(text, graph)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("40*A + 100", 220),
        ("1/2", 0.5),
        ("8/4/2 - 1 - 1", -1),
        ("-A^2", -9),
        ("-2**2", -4),
        ("2^3^2", 512),
        ("2^-1*4", 2),
        ("2*-A", -6),
        ("1.5e1 + .5 + 2.", 17.5),
        ("R1.k*B", 1.75),
        ("A >= 3 && B < 2", 1),
        ("A > 3 or B == 0.25 and A != 3", 0),
        ("!A || false", 0),
        ("1 < A < 2", 0),
        ("5 > A >= 3", 1),
        ("-7 % 3", -1),
        ("mod(-7, 3)", 2),
        ("quotient(-7, 2)", -3),
        ("ceil(B) + floor(-B) + round(2.6) + sign(-A)", 2),
        ("min(A, 9, B) + max(A, 9, B)", 9.25),
        ("if(A > 2, 10, 20)", 10),
        ("piecewise(1, A < 1, 2, A < 4, 3, A < 5, 4)", 2),
        ("piecewise(1, A < 1)", math.nan),
        ("xor(A, B, 1) + xor(A, 0) + 4*xor(A, B)", 2),
        ("implies(A, 0) + 2*implies(0, 0)", 2),
        ("log(2, 8) + log10(100) + ln(exp(1)) + log(exp(1)) + log2(4)", 9),
        ("root(3, 27) + sqrt(16) + factorial(4) + avg(1, 3)", 33),
        ("tanh(1000) - tanh(-1000)", 2),
        ("cos(pi) + time", -1),
    ],
)
def test_value(text, expected):
    assert evaluate(text) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("x", [-2.5, -1, -0.3, 0.7, 1, 4])
@pytest.mark.parametrize("suffix", ["", "h"])
@pytest.mark.parametrize(("name", "reciprocal"), [("sin", "csc"), ("cos", "sec"), ("tan", "cot")])
def test_trigonometry_agrees_with_the_math_library(name, reciprocal, suffix, x):
    forward, inverse = getattr(math, name + suffix), getattr(math, f"a{name}{suffix}")
    assert evaluate(f"{name}{suffix}({x})") == pytest.approx(forward(x))
    assert evaluate(f"{reciprocal}{suffix}({x})") == pytest.approx(1 / forward(x))
    for function, argument in ((name, x), (reciprocal, 1 / x)):
        value = evaluate(f"arc{function}{suffix}({x})")
        try:
            assert value == pytest.approx(inverse(argument))
        except ValueError:
            assert not math.isfinite(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found the end, at character 1"),
        ("A + C", "unknown name 'C', at character 5"),
        ("2 A", "expected an operator but found 'A'"),
        ("A = 3", "found '='"),
        ("(A + 1", r"expected '\)'"),
        ("1,5", "found ','"),
        ("hill(A)", "no function named 'hill'"),
        ("exp(1, 2)", "exp takes 1 argument"),
        pytest.param("(" * (MAX_DEPTH + 1) + "1", "nesting", id="brackets"),
        pytest.param("-" * 5000 + "1", "nesting", id="signs"),
        pytest.param("2^" * 5000 + "1", "nesting", id="powers"),
        pytest.param("1" * (MAX_LENGTH + 1), "limit", id="length"),
    ],
)
def test_error_names_the_place(text, message):
    with pytest.raises(ModelError, match=message):
        evaluate(text)


def test_the_callers_names_and_errors_come_first():
    graph = Graph()

    def resolve(name):
        if name != "pi":
            raise RequestError(f"no output {name}")
        return graph.number(3)

    assert parse("pi", graph, resolve) == graph.number(3)
    assert parse("time", graph, resolve) == graph.time()
    with pytest.raises(RequestError, match="no output X"):
        parse("X", graph, resolve)


def test_a_long_sum_needs_no_recursion():
    assert evaluate("+".join(["A"] * 20_000)) == 60_000


def test_random_text_is_parsed_or_refused():
    pieces = [*"AB()()+-*/^%,<>=!&|. 019eé\0", "&&", "**", "R1.k", "if(", "max(", "log(", "1e999"]
    generator = random.Random(1)
    parsed_count = 0
    for _ in range(20_000):
        try:
            evaluate("".join(generator.choices(pieces, k=generator.randint(1, 8))))
            parsed_count += 1
        except ModelError as error:
            assert "at character" in str(error)
    assert parsed_count > 500


FORMULAS = st.recursive(
    st.sampled_from([*VALUES, "time", "2", "0.1", "(-3)", "1e-30"]),
    lambda inner: (
        st.builds(
            "({} {} {})".format,
            inner,
            st.sampled_from(["+", "-", "*", "/", "^", "<", ">=", "==", "!=", "&&", "||"]),
            inner,
        )
        | st.builds("({}({}))".format, st.sampled_from(["-", "!", "ln", "ceil", "atan"]), inner)
        | st.builds("if({}, {}, {})".format, inner, inner, inner)
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(FORMULAS)
def test_formatted_text_reads_back_as_the_same_expression(text):
    graph = Graph()
    expression = parsed(text, graph)
    written = format_expression(graph, expression, list(VALUES), limit=10_000)
    negated_number = any(n.op is Op.NEG and graph[n.args[0]].op is Op.NUMBER for n in graph.nodes)
    assert negated_number or parsed(written, graph) == expression


@pytest.mark.parametrize("text", ["R1.k*A*(A - 1)/2", "A^B/(2^B + A^B)", "if(time >= 2, 10, 0)"])
def test_formatting_adds_no_brackets(text):
    graph = Graph()
    assert format_expression(graph, parsed(text, graph), list(VALUES)) == text


def test_formatting_is_bounded():
    graph = Graph()
    expression = graph.variable(0)
    for _ in range(5000):
        expression = graph.apply(Op.MUL, expression, expression)
    text = format_expression(graph, expression, ["A"])
    assert len(text) <= 403
    assert text.endswith("...")
