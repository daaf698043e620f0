import math
from itertools import product

import pytest

from ssa_daemon.power import GpuClock, Jetson, gpu_clock
from ssa_daemon.power.gpu_clock import ClockSteering
from tests.support.board import FULL_WATTS, IDLE_WATTS, Board
from tests.support.jetson import put

GPU = ["cuda"]


def open_clock(tree):
    return GpuClock(Jetson(tree.root), tree.root / "record.json")


@pytest.mark.parametrize(("asked", "given"), [(612, 612), (700, 612), (1, 306), (5000, 918)])
def test_a_cap_is_a_listed_step_within_the_mode(tree, asked, given):
    clock = open_clock(tree)
    clock.cap(408e6)
    clock.cap(asked * 1e6)
    assert tree.gpu_megahertz() == given

    clock.restore()
    assert tree.gpu_megahertz() == 918
    assert not (tree.root / "record.json").exists()


def test_pinned_clocks_are_restored_by_the_next_process(tree):
    put(tree.gpu / "min_freq", 918_000_000)
    open_clock(tree).cap(510e6)
    assert (tree.gpu_megahertz("min_freq"), tree.gpu_megahertz()) == (510, 510)

    open_clock(tree).restore()
    assert (tree.gpu_megahertz("min_freq"), tree.gpu_megahertz()) == (918, 918)


@pytest.mark.parametrize(("mode", "megahertz"), [(0, 612), (2, 1020)])
@pytest.mark.parametrize("caps_again", [False, True])
def test_a_new_mode_is_not_undone(tree, mode, megahertz, caps_again):
    clock = open_clock(tree)
    clock.cap(612e6)
    tree.set_mode(mode)
    if caps_again:
        clock.cap(408e6)
    clock.restore()

    assert tree.gpu_megahertz() == megahertz


class Devfreq:
    """As in Linux 5.10: the files show what results from the written limits and the thermal one."""

    def __init__(self, tree, monkeypatch):
        self._tree = tree
        self.written = {name: tree.gpu_megahertz(name) for name in ("min_freq", "max_freq")}
        self.throttle(math.inf)
        monkeypatch.setattr(gpu_clock, "write_number", lambda f, hz: self.write(f.name, hz / 1e6))

    def write(self, name, megahertz):
        self.written[name] = megahertz
        self.throttle(self._thermal)

    def throttle(self, megahertz):
        self._thermal = megahertz
        highest = min(self.written["max_freq"], megahertz)
        put(self._tree.gpu / "max_freq", round(1e6 * highest))
        put(self._tree.gpu / "min_freq", round(1e6 * min(self.written["min_freq"], highest)))


@pytest.mark.parametrize("mode", [1, 2])
@pytest.mark.parametrize("is_pinned", [False, True])
@pytest.mark.parametrize("heat", list(product([math.inf, 612, 306], repeat=3)), ids=str)
def test_a_limit_that_heat_set_is_never_restored(tree, monkeypatch, mode, is_pinned, heat):
    tree.set_mode(mode)
    devfreq = Devfreq(tree, monkeypatch)
    if is_pinned:
        devfreq.write("min_freq", tree.gpu_megahertz())
    before = dict(devfreq.written)
    actions = [lambda c: c.cap(510e6), lambda c: c.cap(408e6), GpuClock.restore]
    for megahertz, act in zip(heat, actions, strict=True):
        devfreq.throttle(megahertz)
        act(open_clock(tree))
        assert devfreq.written["max_freq"] <= before["max_freq"]
    assert devfreq.written == before


@pytest.mark.parametrize("heat", [math.inf, 816])
def test_an_operators_own_limit_is_restored(tree, monkeypatch, heat):
    devfreq = Devfreq(tree, monkeypatch)
    devfreq.write("max_freq", 714)
    devfreq.throttle(heat)
    open_clock(tree).cap(408e6)
    assert tree.gpu_megahertz() == 408
    open_clock(tree).restore()
    assert devfreq.written == {"min_freq": 306, "max_freq": 714}


def test_a_damaged_record_changes_nothing(tree):
    put(tree.root / "record.json", "{")
    open_clock(tree).restore()

    assert tree.gpu_megahertz() == 918


def test_steering_does_more_within_the_budget_and_frees_the_clock_for_control(tree):
    board = Board(15)
    steering = ClockSteering(open_clock(tree), board.governor.usage["cuda"], 0)

    def speed():
        return tree.gpu_megahertz() / 918

    def on_reading(now):  # the voltage falls with the clock
        steering.steer(now)
        board.adds["cuda"] = (FULL_WATTS - IDLE_WATTS) * speed() ** 2

    board.on_reading = on_reading
    board.run(12, batch=GPU)
    work = sum(speed() * board.run(0.5, batch=GPU)["cuda"] for _ in range(40))
    assert tree.gpu_megahertz() < 918
    assert work / 20 > 1.3 * (15 - IDLE_WATTS) / (FULL_WATTS - IDLE_WATTS)
    assert board.worst_mean() <= 1.03 * 15

    board.run(0.25, control=GPU)
    assert tree.gpu_megahertz() == 918
    board.run(20, batch=GPU)
    assert tree.gpu_megahertz() < 918
    board.run(5)
    assert tree.gpu_megahertz() == 918
