import math

import pytest

from ssa_kernels.errors import LimitError, ModelError, UnsupportedModelError
from ssa_kernels.readers import limits
from tests.support.networks import Read, decay, mathml, sbml, species

X = species("X", 10)
PLAIN = sbml(species=X, reactions=decay("X", "2*X"))
COMP = 'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"'


def parameters(**values):
    return "".join(f'<parameter id="{name}" value="{value}"/>' for name, value in values.items())


def rule(kind, name, formula):
    return f'<{kind}Rule variable="{name}">{mathml(formula)}</{kind}Rule>'


def initial(name, formula):
    return f'<initialAssignment symbol="{name}">{mathml(formula)}</initialAssignment>'


def function(name, formula):
    return f'<functionDefinition id="{name}">{mathml(formula)}</functionDefinition>'


def event(trigger, inside="", **assignments):
    listed = "".join(
        f'<eventAssignment variable="{name}">{mathml(value)}</eventAssignment>'
        for name, value in assignments.items()
    )
    return (
        f'<event id="E"><trigger>{mathml(trigger)}</trigger>{inside}'
        f"<listOfEventAssignments>{listed}</listOfEventAssignments></event>"
    )


def model_with(law="X", **lists):
    return sbml(**{"species": X, "reactions": decay("X", law), **lists})


def submodels(*references):
    listed = "".join(
        f'<comp:submodel comp:id="s{index}" comp:modelRef="{name}"/>'
        for index, name in enumerate(references)
    )
    return f"<comp:listOfSubmodels>{listed}</comp:listOfSubmodels>"


def composed(main, **definitions):
    listed = "".join(
        f'<comp:modelDefinition id="{name}">{body}</comp:modelDefinition>'
        for name, body in definitions.items()
    )
    definitions = f"<comp:listOfModelDefinitions>{listed}</comp:listOfModelDefinitions>"
    return sbml(root=COMP, extra=main, definitions=definitions)


@pytest.mark.parametrize("level", [2, 3])
def test_attributes_with_a_plain_meaning_may_be_missing(level):
    text = sbml(
        level=level,
        compartments='<compartment id="cell"/>',
        species='<species id="X" initialConcentration="10"/>',
        reactions=decay("X", "cell*X"),
    )
    model = Read(text)
    assert (model.rates(), model.changes(), model.warnings) == ([10], [{"X": -1}], "")


def test_a_concentration_is_an_amount_over_the_size():
    model = Read(
        model_with(
            "cell*X*Y",
            compartments='<compartment id="cell" size="4"/>',
            species='<species id="X" compartment="cell" initialConcentration="2.5"/>'
            + species("Y", 3),
            events=event("time > 1", X="5", Y="5"),
        )
    )
    assert (model.initial("X"), model.initial("X", cell=8)) == (10, 20)
    assert model.rates() == [4 * 2.5 * 3]
    assert [model.value(value) for _, value in model.network.events[0].assignments] == [20, 5]
    assert "concentrations in formulas: X." in model.warnings


def test_a_local_parameter_hides_a_global_one():
    local = '<listOfLocalParameters><localParameter id="k" value="3"/></listOfLocalParameters>'
    model = Read(model_with(parameters=parameters(k=100), reactions=decay("X", "k*X", local=local)))
    assert model.names == ["X", "k", "cell", "lose_X.k"]
    assert model.rates() == [30]


def test_a_law_may_use_the_rate_of_a_later_reaction():
    reactions = decay("X", "X*lose_Y") + decay("Y", "2*Y")
    assert Read(sbml(species=X + species("Y", 3), reactions=reactions)).rates() == [60, 6]


def test_any_name_works():
    names = ["k", "k1", "k10", "float", "x", "t", "return", "time", "exp"]
    law = "<apply><times/><ci>X</ci>" + "".join(f"<ci>{n}</ci>" for n in names) + "</apply>"
    model = Read(model_with(law, parameters=parameters(**dict.fromkeys(names, 2))))
    assert model.rates() == [10 * 2**9]


def test_rules_functions_and_initial_assignments_in_any_order():
    model = Read(
        model_with(
            "twice(a)*X",
            functionDefinitions=function("twice", "lambda(X, add(X, X))")
            + function("add", "lambda(a, b, a + b)")
            + function("unused", "lambda(a, delay(a, 1))"),
            species=X + species("T", 0, 'boundaryCondition="true" hasOnlySubstanceUnits="true"'),
            parameters=parameters(a=0, b=0, k=3, flux=0),
            initialAssignments=initial("X", "4*b"),
            rules=rule("assignment", "flux", "lose_X")
            + rule("assignment", "a", "b + 1")
            + rule("assignment", "b", "k + time")
            + rule("assignment", "T", "2*X"),
        )
    )
    assert model.names == ["X", "k", "cell"]
    assert model.value(model.variables["X"].initial, 99.0, k=5) == 20
    assert model.observed(1.0) == {"T": 24, "a": 5, "b": 4, "flux": 120}
    assert [o.name for o in model.network.observables if o.is_species] == ["T"]


@pytest.mark.parametrize(
    ("law", "expected"),
    [
        ("<apply><log/><cn>100</cn></apply>", 2),
        ("<apply><log/><logbase><cn>2</cn></logbase><cn>8</cn></apply>", 3),
        ("<apply><root/><cn>16</cn></apply>", 4),
        ("<apply><root/><degree><cn>3</cn></degree><cn>27</cn></apply>", 3),
        ("<apply><ln/><exponentiale/></apply>", 1),
        ("<apply><arccos/><cn>-1</cn></apply>", math.pi),
        ("<apply><plus/><apply><times/></apply></apply>", 1),
        ("<apply><lt/><cn>1</cn><ci>X</ci><cn>5</cn></apply>", 0),
        ("<piecewise><piece><cn>1</cn><false/></piece></piecewise>", math.nan),
        ('<cn type="rational">1<sep/>4</cn>', 0.25),
        ('<cn type="e-notation">1.1<sep/>-5</cn>', 1.1e-5),
        ('<cn type="integer">3000000000</cn>', 3e9),
        pytest.param("<apply><plus/>" + "<ci>X</ci>" * 9000 + "</apply>", 90_000, id="long sum"),
    ],
)
def test_mathml(law, expected):
    assert Read(model_with(law)).rates() == pytest.approx([expected], nan_ok=True)


def test_stoichiometry_math_locks_what_it_uses():
    reference = f"><stoichiometryMath>{mathml('n + 1')}</stoichiometryMath></speciesReference>"
    model = Read(
        model_with(
            level=2,
            parameters=parameters(n=0, m=1, free=1),
            initialAssignments=initial("n", "2*m"),
            reactions=decay("X", "X", reference=reference),
        )
    )
    assert model.changes() == [{"X": -3}]
    assert [name for name, variable in model.variables.items() if variable.locked] == ["n", "m"]


def test_conversion_factors_multiply_changes():
    model = Read(
        sbml(
            model='conversionFactor="all"',
            species=X + species("Y", 10, 'conversionFactor="own"'),
            parameters=parameters(all=2, own=6),
            reactions=decay("X", "X") + decay("Y", "Y", reference='stoichiometry="0.5"/>'),
        )
    )
    assert model.changes() == [{"X": -2}, {"Y": -3}]
    assert model.requires() == [{"X": 2}, {"Y": 3}]
    assert model.rates() == [10, 10]


def test_a_clock_becomes_a_function_of_time():
    model = Read(model_with("t*X", parameters=parameters(t=5, v=2), rules=rule("rate", "t", "v")))
    assert model.observed(3.0) == {"t": 11}
    assert "clock" in model.variables["v"].locked


def test_event_attributes():
    text = model_with(events=event("X < 3", f"<delay>{mathml('0')}</delay>", X="X + 5"))
    (default,) = Read(text).network.events
    assert default.initial_value and default.persistent and default.uses_trigger_time_values
    assert default.priority is None

    model = Read(
        model_with(events=event("X < 3", f"<priority>{mathml('7')}</priority>", X="1"))
        .replace("<trigger", '<trigger initialValue="false" persistent="false"')
        .replace("<event ", '<event useValuesFromTriggerTime="false" ')
    )
    (given,) = model.network.events
    assert not (given.initial_value or given.persistent or given.uses_trigger_time_values)
    assert model.value(given.priority) == 7
    assert [model.value(given.trigger, X=count) for count in (2, 3)] == [1, 0]


def test_submodels_in_the_file_are_flattened():
    body = PLAIN[PLAIN.index("<listOfCompartments>") : PLAIN.index("</model>")]
    model = Read(composed(submodels("part", "part"), part=body))
    assert model.changes() == [{"s0__X": -1}, {"s1__X": -1}]
    assert model.rates() == [20, 20]


P = parameters(p=1, q=2)
UNSUPPORTED = {
    "algebraic rule on p, X.*assignment rule": model_with(
        parameters=P, rules=f"<algebraicRule>{mathml('p - X')}</algebraicRule>"
    ),
    "'lose_X': delay.*chain of reactions": model_with("delay(X, 1)"),
    "'lose_X': a fast reaction": model_with(reactions=decay("X", "X", attributes='fast="true"')),
    "'lose_X': the stoichiometry of 'X' is 1.5": model_with(
        reactions=decay("X", "X", reference='stoichiometry="1.5"/>')
    ),
    "stoichiometry of 'X' changes": model_with(
        reactions=decay("X", "X", reference='id="n"/>'), events=event("time > 1", n="2")
    ),
    "event 'E': it sets 'X' to 0.5": model_with(events=event("X < 3", X="0.5")),
    "package 'multi'": model_with(root=COMP.replace("comp", "multi")),
    "Level 1": PLAIN.replace('level="3"', 'level="1"'),
    "DOCTYPE": PLAIN.replace("<sbml", '<!DOCTYPE sbml [<!ENTITY a "x"><!ENTITY b "&a;&a;">]><sbml'),
    "externalModelDefinition would open a file": sbml(
        root=COMP,
        definitions="<comp:listOfExternalModelDefinitions>"
        '<comp:externalModelDefinition comp:id="e" comp:source="part.xml"/>'
        "</comp:listOfExternalModelDefinitions>",
    ),
}
BROKEN = {
    "not well-formed XML.*line": PLAIN[:-30],
    "XML but not SBML.*<COPASI>": "<COPASI/>",
    "line 2.*initialAmount attribute must be a double": PLAIN.replace('"10"', '"1,5"'),
    "'1,5' is not a number": model_with("<cn>1,5</cn>"),
    "'initialAmmount' is not part": PLAIN.replace("initialAmount", "initialAmmount"),
    "<tims> is not valid": PLAIN.replace("<times", "<tims"),
    "line 2.*kineticLaw": PLAIN.replace("</kineticLaw>", "</kineticLaw><kineticLaw/>"),
    "'lose_X': 'k' is not defined": model_with("k*X"),
    "function 'f' is not defined": model_with("f(X)"),
    "'f' calls itself": model_with("f(X)", functionDefinitions=function("f", "lambda(x, f(x))")),
    "no species 'Y'": model_with(reactions=decay("Y", "X")),
    "more than once: X": model_with(parameters=parameters(X=1)),
    "no rate law": model_with(reactions='<reaction id="R"/>'),
    "is empty": sbml(compartments=""),
    "'X', which a rule sets": model_with(rules=rule("assignment", "X", "1")),
    "themselves: (p, q|q, p)": model_with(
        parameters=P, rules=rule("assignment", "p", "q") + rule("assignment", "q", "p")
    ),
    "themselves: p": model_with(
        parameters=P, initialAssignments=initial("p", "q"), rules=rule("assignment", "q", "p")
    ),
    "themselves: lose_X": model_with("2*lose_X"),
    "themselves: a": composed(submodels("a"), a=submodels("a")),
    "submodels could not be joined.*missing": composed(submodels("missing"), a=""),
}
TOO_LARGE = {
    "levels of nesting": model_with("<apply><abs/>" * 300 + "<ci>X</ci>" + "</apply>" * 300),
    "arguments": model_with("<apply><plus/>" + "<pi/>" * (limits.MAX_TERMS + 1) + "</apply>"),
    "200,000 reactions": model_with(reactions="<reaction/>" * (limits.MAX_REACTIONS + 1)),
    "function calls": model_with(
        "f40(X)",
        functionDefinitions=function("f0", "lambda(x, x)")
        + "".join(function(f"f{i + 1}", f"lambda(x, f{i}(x) + f{i}(x + 1))") for i in range(40)),
    ),
    "submodels": composed(
        submodels("m40"), m0="", **{f"m{i + 1}": submodels(f"m{i}", f"m{i}") for i in range(40)}
    ),
}


@pytest.mark.parametrize("message", UNSUPPORTED)
def test_what_cannot_be_simulated_is_refused_by_name(message):
    with pytest.raises(UnsupportedModelError, match=message):
        Read(UNSUPPORTED[message])


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_file_is_refused_with_the_cause(message):
    with pytest.raises(ModelError, match=message):
        Read(BROKEN[message])


@pytest.mark.parametrize("message", TOO_LARGE)
def test_limits(message):
    with pytest.raises(LimitError, match=message):
        Read(TOO_LARGE[message])
