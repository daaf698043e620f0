import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ssa_client
from ssa_daemon.experiments.spec import from_json, read_spec, to_json
from ssa_kernels import control
from ssa_kernels.errors import RequestError
from tests.support.experiments import CONTROL

EVERYTHING = """
molecules_per_unit = 2
period = 5
horizon = 3
particles = 99
quantiles = [0.25]
max_events = 77
[prior]
A = 1
B = "lognormal(-1, 5e-1)"
[measure.y]
expression = "A"
noise = { absolute = 1, relative = 0.5 }
range = [0, 99]
outliers = 0.01
[input.u]
choices = [0, 2]
range = [0, 1]
delay = 2
safe = 2
shared = true
dose_penalty = 3
switch_penalty = 4
[objective]
track = "y"
band = 6
[search]
plans = 2
trajectories = 3
racing = false
rounds = 4
forecast_trajectories = 5
"""


def test_every_setting_reaches_the_engine_and_survives_storage():
    spec = from_json(to_json(read_spec(EVERYTHING)))
    assert spec == control.ControlSpec(
        measures={"y": control.Measure("A", 1, 0.5, (0, 99), 0.01)},
        particles=99,
        priors={
            "A": control.Prior(control.Distribution.FIXED, 1),
            "B": control.Prior(control.Distribution.LOGNORMAL, -1, 0.5),
        },
        inputs={"u": control.Input((0, 2), (0, 1), 2, 2, True, 3, 4)},
        objective=control.Objective("y", 6),
        period=5,
        horizon=3,
        search=control.Search(2, 3, False, 4, 5),
        quantiles=(0.25,),
        max_events=77,
        molecules_per_unit=2,
    )


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("horizon", "horizn", "horizn is not a known key: did you mean horizon?"),
        ("[measure.y]", "[Measures.y]", "did you mean measure?"),
        (
            "relative",
            "relatve",
            "measure.y.noise.relatve is not a known key: did you mean noise.rel",
        ),
        ("band", "zzz", "the keys there are track, band"),
        ("band", "period", "it belongs above the first"),
        ('expression = "A"', "", "measure.y.expression is missing"),
        ("{ absolute = 1, relative = 0.5 }", "5", "a table with the keys absolute, relative"),
        ("horizon = 3", "horizon = 2.5", "horizon is 2.5: it should be a valid integer"),
        ("period = 5", 'period = "5 min"', "period is '5 min': it should be a valid number"),
        ("period = 5", "period = 0", "greater than 0"),
        ("period = 5", "period = 5,5", "not valid TOML.*line 3"),
        ("[0, 99]", "[1, 0]", r"write \[low, high\]"),
        ("lognormal(-1, 5e-1)", "gamma(1, 2)", r'prior.B is .*"poisson\(mean\)"'),
        ("lognormal(-1, 5e-1)", "poisson(4,5)", "write a number, or one of"),
        ("lognormal(-1, 5e-1)", "poisson(nan)", "finite"),
        ("A = 1", "A = true", "write a number"),
    ],
)
def test_a_mistake_is_named(right, wrong, message):
    with pytest.raises(RequestError, match=message):
        read_spec(EVERYTHING.replace(right, wrong))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.data())
def test_no_edit_gives_anything_but_a_spec_or_a_message(data):
    lines = EVERYTHING.splitlines()
    values = st.sampled_from(["[]", "{}", '""', "[[1]]", "{ a = 1 }", "-1", "nan", "1979-05-27"])
    for _ in range(data.draw(st.integers(1, 3))):
        place = data.draw(st.integers(0, len(lines) - 1))
        key = data.draw(st.sampled_from(lines)).partition("=")[0].strip("[] ")
        lines[place] = data.draw(st.sampled_from(["", f"[{key}]", f"{key} = {data.draw(values)}"]))
    try:
        spec = read_spec("\n".join(lines))
    except RequestError as error:
        assert "spec" in str(error)
    else:
        assert from_json(to_json(spec)) == spec


@pytest.mark.parametrize(
    ("right", "wrong", "name"),
    [('"X"', '"Xx"', "Xx"), ("input.u", "input.light", "light"), ("k = ", "kk = ", "kk")],
)
def test_a_name_that_the_model_lacks_leaves_no_experiment(experiment, ssa, right, wrong, name):
    with pytest.raises(ssa_client.RequestError, match=name):
        experiment(CONTROL.replace(right, wrong), name="misspelt")
    assert "misspelt" not in [each.name for each in ssa.experiments()]
