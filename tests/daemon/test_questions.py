"""Stop conditions, counts of firings, the reaction log and independent scenarios."""

import csv
import json

import numpy as np
import pytest

import ssa_client
from ssa_client import LimitError, RequestError
from ssa_client.cli import main
from ssa_proto import simulation_pb2 as pb
from tests.support.daemon import refused
from tests.support.engine import for_method

DEATH = "death: X => ; X\nX = 10; least = 0"
BIRTH_AND_DEATH = "birth: => X; k\ndeath: X => ; X\nX = 3; k = 10"
GROWTH = "birth: => X; 20*V\ndeath: X => ; X\nX = 0; V = 1; r = 0.5; V' = r*V"
EXTINCT = "X == least"
BOTH_METHODS = pytest.mark.parametrize(
    "method", ["direct", pytest.param("grouped", marks=pytest.mark.long)]
)


def load(ssa, text, method="direct"):
    return ssa.load(for_method(text, method).encode())


@BOTH_METHODS
def test_extinction_times_are_the_largest_of_ten_exponentials(ssa, backend, method):
    count = 40_000
    result = load(ssa, DEATH, method).ensemble(
        times=[0, 1, 2, 4, 40], stop=EXTINCT, trajectories=count, seed=1, backend=backend
    )
    assert result.stop_times.mean() == pytest.approx(2.9290, abs=4 * 1.2449 / count**0.5)
    assert result.stop_times.std() == pytest.approx(1.2449, abs=0.03)
    assert result.share_stopped == pytest.approx((1 - np.exp(-result.times)) ** 10, abs=0.01)
    by_times = (result.stop_times[:, None] <= result.times).mean(axis=0)
    assert np.array_equal(result.share_stopped, by_times)
    assert result.species[0] == "X" and not any("stop" in name for name in result.species)


@pytest.mark.long
def test_an_explosion_ends_at_its_condition(ssa, backend):
    model = load(ssa, "X => 2 X; X\nX = 1")
    result = model.ensemble(until=1000, stop="X >= 1000", seed=1, backend=backend)
    assert result.events == 999 * 1000
    assert (result.mean["X"][-1], result.sd["X"][-1]) == (1000, 0)
    assert result.stop_times.mean() == pytest.approx((1 / np.arange(1, 1000)).sum(), abs=0.17)


def test_a_swept_parameter_moves_the_condition_and_it_may_hold_from_the_start(ssa):
    sweep = {"least": [10, 9, 11]}
    result = load(ssa, DEATH).ensemble(
        times=[0, 5], stop=EXTINCT, sweep=sweep, seed=1, quantiles=[0.5], raw=True
    )
    assert result.share_stopped.tolist() == [[1, 1], [0, 1], [0, 0]]
    assert result.quantiles["X"][0.5].tolist() == [[10, 10], [10, 9], [10, 0]]
    assert (result.raw["X"][1, :, 1] == 9).all()
    assert (result.stop_times[0] == 0).all() and np.isnan(result.stop_times[2]).all()
    assert result.stop_times[1].mean() == pytest.approx(0.1, abs=0.013)
    assert result.to_xarray()["stop_times"].dims == ("least", "trajectory")


def test_the_condition_sees_the_inputs_at_the_start(ssa):
    model = load(ssa, DEATH)
    run = {"times": [40], "stop": EXTINCT, "set": {"X": 0}, "trajectories": 9}
    assert (model.ensemble(**run, inputs={"least": {0: 1, 2: 0}}).stop_times == 2).all()
    assert (model.ensemble(**run, inputs={"least": {2: 1}}).stop_times == 0).all()
    assert (model.ensemble(**run, start=1).stop_times == 1).all()


@pytest.mark.long
def test_pending_firings_of_a_stopped_trajectory_never_come(ssa):
    model = load(ssa, DEATH + "\nN = 0\nat 2 after X < 10: N = N + 1")
    first = model.ensemble(times=[1], stop="X < 2", seed=1, final_states=True)
    second = model.ensemble(continue_from=first, times=[40], species=["N"], raw=True)
    assert second.raw["N"][second.stop_times < 2].mean() == 0
    assert second.raw["N"][second.stop_times > 3].mean() == 1


@pytest.mark.long
def test_a_smooth_value_stops_where_it_crosses(ssa, backend):
    result = load(ssa, GROWTH).ensemble(
        times=[1, 2, 9], stop="V >= 2", species=["V", "X"], raw=True, seed=1, backend=backend
    )
    assert result.stop_times == pytest.approx(2 * np.log(2), rel=1e-5)
    assert result.mean["V"] == pytest.approx([np.exp(0.5), 2, 2], rel=1e-5)
    assert np.array_equal(result.raw["X"][:, 1], result.raw["X"][:, 2])
    assert result.mean["X"][2] == pytest.approx(20 / 1.5 * (2 - 1 / 4), abs=0.62)


@pytest.mark.long
def test_a_condition_on_time_freezes_the_state_of_that_time(ssa, backend):
    model = load(ssa, BIRTH_AND_DEATH)
    run = {"times": [4, 5, 6], "raw": True, "seed": 1, "backend": backend}
    stopped, plain = model.ensemble(stop="time > 5", **run), model.ensemble(**run)
    assert (stopped.stop_times == 5).all()
    assert stopped.share_stopped.tolist() == [0, 0, 1]
    assert np.array_equal(stopped.raw["X"], plain.raw["X"][:, [0, 1, 1]])


def test_stopped_trajectories_stay_so_in_a_continuation(ssa, backend):
    model = load(ssa, DEATH)
    run = {"trajectories": 20_000, "backend": backend}
    first = model.ensemble(until=2, stop=EXTINCT, seed=1, final_states=True, **run)
    second = model.ensemble(continue_from=first, until=40, **run)
    early = ~np.isnan(first.stop_times)
    assert list(first.final_states) == ["X"]
    assert np.array_equal(second.stop_times[early], first.stop_times[early])
    assert (second.stop_times[~early] > 2).all()
    assert second.share_stopped[0] == first.share_stopped[-1] > 0.2
    assert second.stop_times.mean() == pytest.approx(2.9290, abs=0.036)
    with pytest.raises(RequestError, match="fixes stop"):
        model.ensemble(continue_from=first, until=40, stop="X == 1")


def test_a_huge_ensemble_gets_the_shares_alone(ssa):
    model = load(ssa, DEATH)
    model.ensemble(until=1, stop=EXTINCT)  # or compiling it would use up the budget
    result = model.ensemble(times=[40], stop=EXTINCT, trajectories=10**9, budget=0.3, seed=1)
    assert result.share_stopped.tolist() == [1]
    with pytest.raises(LimitError, match="share_stopped"):
        _ = result.stop_times


def test_a_variant_compiles_once_and_is_not_listed(ssa, daemon):
    def compiled():
        return daemon.metric("ssa_model_load_duration_seconds_count")

    model = load(ssa, DEATH)
    model.ensemble(until=1, stop=EXTINCT)
    before = compiled()
    model.ensemble(until=1, stop=EXTINCT, set={"least": 2})
    assert compiled() == before > 0
    assert [each.id for each in ssa.models() if each.id.startswith(model.id)] == [model.id]
    assert ssa.info().resident_models == sum(each.resident for each in ssa.models())
    ssa.unload(model)
    assert model.ensemble(times=[40], stop=EXTINCT).share_stopped == 1
    assert compiled() == before + 2


@pytest.mark.long
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"stop": "X = 0"}, "cannot read the stop condition: expected an operator"),
        ({"stop": "x == 0"}, "Did you mean X?"),
        ({"species": ["deth.fired"]}, "Did you mean death.fired?"),
    ],
)
def test_a_wrong_question_is_explained(ssa, option, message):
    with pytest.raises(RequestError, match=message):
        load(ssa, DEATH).ensemble(until=1, **option)


@pytest.mark.long
@BOTH_METHODS
def test_counters_change_no_bits_and_go_on(ssa, backend, method):
    model = load(ssa, BIRTH_AND_DEATH, method)
    run = {"until": 5, "raw": True, "seed": 1, "backend": backend}
    net = "3 + birth.fired - death.fired"
    first = model.ensemble(species=["X", net, "birth.fired"], final_states=True, **run)
    assert np.array_equal(first.raw["X"], model.ensemble(species=["X"], **run).raw["X"])
    assert np.array_equal(first.raw["X"], first.raw[net])
    assert first.mean["birth.fired"][-1] == pytest.approx(50, abs=0.9)
    unread = model.ensemble(continue_from=first, until=6, final_states=True)
    assert "birth.fired" not in unread.species
    last = model.ensemble(continue_from=unread, until=7, species=["X", net], raw=True)
    assert np.array_equal(last.raw["X"], last.raw[net])


@pytest.mark.long
def test_a_count_can_be_the_condition(ssa, backend):
    result = load(ssa, BIRTH_AND_DEATH).ensemble(
        times=[50], stop="birth.fired >= 25", trajectories=10_000, seed=1, backend=backend
    )
    assert result.species == ("X",)
    assert result.stop_times.mean() == pytest.approx(2.5, abs=0.02)  # a gamma distribution
    assert result.stop_times.std() == pytest.approx(0.5, abs=0.02)


@BOTH_METHODS
@pytest.mark.parametrize("text", [BIRTH_AND_DEATH, pytest.param(GROWTH, marks=pytest.mark.long)])
def test_replaying_the_log_gives_the_plain_ensemble(ssa, backend, method, text):
    model = load(ssa, text, method)
    run = {"until": 6, "trajectories": 5, "sweep": {"X": [0, 7]}, "seed": 1, "backend": backend}
    logged, plain = model.ensemble(reaction_log=True, **run), model.ensemble(raw=True, **run)
    log = logged.reaction_log
    assert len(log["time"]) == plain.events
    assert np.array_equal(logged.sd["X"], plain.sd["X"])
    for scenario, trajectory in np.ndindex(2, 5):
        own = (log["scenario"] == scenario) & (log["trajectory"] == trajectory)
        changes = np.where(log["reaction"][own] == "birth", 1, -1)
        counts = 7 * scenario + np.cumsum([0, *changes])
        replayed = counts[log["time"][own].searchsorted(plain.times, "right")]
        assert np.array_equal(replayed, plain.raw["X"][scenario, trajectory])


def test_a_long_log_is_the_same_streamed_and_unary(ssa, daemon):
    model = load(ssa, BIRTH_AND_DEATH)
    run = {"times": [5000], "trajectories": 2, "seed": 1, "reaction_log": True}
    log, unary = model.ensemble(**run).reaction_log, daemon.run(model.id, **run)
    assert [piece.trajectory for piece in unary.reaction_log] == [0, 0, 1, 1]
    assert [time for piece in unary.reaction_log for time in piece.times] == log["time"].tolist()
    names = [unary.channel_names[each] for piece in unary.reaction_log for each in piece.channels]
    assert names == log["reaction"].tolist()
    empty = model.ensemble(times=[0], trajectories=2, reaction_log=True).reaction_log
    assert {key: len(each) for key, each in empty.items()} == dict.fromkeys(log, 0)


def test_the_log_has_limits(ssa):
    model = load(ssa, BIRTH_AND_DEATH)
    run = {"times": [3], "seed": 1, "reaction_log": True}
    events = model.ensemble(trajectories=1, **run).events
    assert model.ensemble(trajectories=1, max_events=events, **run).events == events
    with pytest.raises(LimitError, match=f"the reaction log holds {events - 1} events"):
        model.ensemble(trajectories=1, max_events=events - 1, **run)
    with pytest.raises(LimitError, match="trajectories for a reaction log: 1,001"):
        model.ensemble(trajectories=1001, **run)
    with pytest.raises(LimitError, match="max_events"):
        model.ensemble(trajectories=1, max_events=2**63, **run)


@pytest.mark.long
def test_the_whole_log_has_limits(ssa, daemon):
    model = load(ssa, BIRTH_AND_DEATH)
    run = {"times": [45_000], "trajectories": 12, "seed": 1, "reaction_log": True}
    with pytest.raises(LimitError, match=r"events in the reaction log.*limit is 10,000,000"):
        model.ensemble(**run)
    with refused("RESOURCE_EXHAUSTED", "limit", "use StreamEnsemble"):
        daemon.run(model.id, **run)


def test_scenarios_can_be_independent(ssa, daemon, backend):
    model = load(ssa, BIRTH_AND_DEATH)
    run = {"times": [2], "trajectories": 4000, "sweep": {"k": [10] * 3}, "seed": 1, "raw": True}
    shared = model.ensemble(**run).raw["X"][..., 0]
    first = model.ensemble(**run, independent_scenarios=True, final_states=True, backend=backend)
    own = first.raw["X"][..., 0]
    assert (shared == own[0]).all()
    assert np.corrcoef(own) == pytest.approx(np.eye(3), abs=0.065)

    spec = {"times": [2], "trajectories": 9, "seed": 1, "first_index": 100, "first_scenario": 2}
    part = daemon.run(model.id, **spec, independent_scenarios=True, include_samples=True)
    assert part.samples == own[2, 100:109].tolist()
    with refused("INVALID_ARGUMENT", "bad_request", "needs independent_scenarios"):
        daemon.run(model.id, **spec)

    later = model.ensemble(continue_from=first, times=[3], set={"X": 0}, raw=True)
    assert np.corrcoef(later.raw["X"][..., 0]) == pytest.approx(np.eye(3), abs=0.065)


@pytest.mark.long
def test_only_independent_scenarios_give_a_true_abc_posterior(ssa):
    prior, model = np.linspace(0, 60, 50_000), ssa.load(b"=> X; k\nX = 0; k = 1")
    run = {"times": [1], "trajectories": 1, "sweep": {"k": prior}, "seed": 1}
    shared, own = (
        prior[model.ensemble(**run, independent_scenarios=each).mean["X"][:, 0] == 20]
        for each in (False, True)
    )
    assert own.std() == pytest.approx(21**0.5, rel=0.1)  # a gamma distribution
    assert own.mean() == pytest.approx(21, abs=0.65)
    assert shared.std() < 1


def test_an_older_daemon_is_not_taken_at_its_word():
    from ssa_client._ensembles.run import _check_known

    _check_known(pb.EnsembleSpec(partial=True), pb.EnsembleResult())
    with pytest.raises(ssa_client.DaemonError, match="no independent_scenarios"):
        _check_known(pb.EnsembleSpec(independent_scenarios=True), pb.EnsembleResult())


@pytest.mark.long
def test_the_command_writes_stops_and_the_log(daemon, tmp_path, capsys):
    (model := tmp_path / "death.ant").write_text(DEATH)
    command = ["ensemble", str(model), "--address", daemon.address, "--stop", EXTINCT]
    command += ["--times", "0,40", "-n", "3", "--seed", "1"]
    log, plot = tmp_path / "log.csv", tmp_path / "plot.svg"
    assert main([*command, "--format=json", f"--reaction-log={log}", f"--plot={plot}"]) == 0
    shown = capsys.readouterr()
    document = json.loads(shown.out)
    assert document["share_stopped"] == [0, 1]
    assert "100% stopped by time 40" in shown.err
    assert "share stopped" in plot.read_text()
    rows = list(csv.DictReader(log.read_text().splitlines()))
    assert [(row["trajectory"], row["reaction"]) for row in rows[9:11]] == [
        ("0", "death"),
        ("1", "death"),
    ]
    assert [float(row["time"]) for row in rows[9::10]] == document["stop_times"]

    assert main([*command, "--format=csv"]) == 0
    assert capsys.readouterr().out == "time,X-mean,X-sd,stopped-share\n0,10,0,0\n40,0,0,1\n"
    assert main([*command, "--format=csv", "--raw"]) == 0
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [float(row["stop-time"]) for row in rows[::2]] == document["stop_times"]
    assert main([*command, "--raw"]) == main(command) == 0
    assert "stopped" in capsys.readouterr().out
