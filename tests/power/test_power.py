import threading
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from ssa_daemon.errors import SettingsError
from ssa_daemon.power import EnergyFit, FitStep, Jetson, Power
from ssa_daemon.settings import Settings
from ssa_kernels import NUMERICS_VERSION
from tests.support.daemon import wait_until
from tests.support.jetson import Tree, put


def power_on(root, **settings):
    return Power(Settings(sensor_root=root, state_dir=root, backend="cpu", **settings))


def faults(power):
    return [f"{text}; {advice}" for ok, text, advice in power.diagnose() if ok is False]


def test_the_doctor_describes_a_sound_board(tree):
    power = power_on(tree.root)
    text = "\n".join(each.text for each in power.diagnose())

    assert not faults(power)
    for fact in ("R36.5.2", "mode 25W", "draws 4.8 W", "15 W", "50 °C", "17 over-current"):
        assert fact in text


def test_the_doctor_says_what_to_fix(tmp_path, tree):
    (fault,) = faults(power_on(Tree(tmp_path / "late", late=True).root))
    assert "ina3221 driver" in fault

    (tree.chips[0] / "in1_input").unlink()  # a test that runs as root can read any file
    (fault,) = faults(power_on(tree.root))
    assert "only by root" in fault

    assert not faults(power_on(tmp_path))
    no_sensor, no_cap = faults(power_on(tmp_path, power_budget=15, gpu_clock_cap="auto"))
    assert "power_budget to off" in no_sensor
    assert "max_freq" in no_cap


@pytest.mark.long
def test_sensors_that_hang_go_absent_and_hold_up_nothing(tree, monkeypatch):
    power, released = power_on(tree.root), threading.Event()
    power.start()
    try:
        wait_until(lambda: power.reading and power.status.celsius, "it has read the sensors")
        for method in ("read_power", "read_status"):
            real = getattr(Jetson, method)
            monkeypatch.setattr(Jetson, method, lambda it, real=real: released.wait() and real(it))
        wait_until(lambda: not power.status.celsius, "the readings are stale")

        assert REGISTRY.get_sample_value("ssa_power_sensor_up") == 0
        assert REGISTRY.get_sample_value("ssa_power_watts") is None
        assert REGISTRY.get_sample_value("ssa_gpu_clock_hertz") is None
        assert power.duty(["cuda"]) <= 0.25
    finally:
        released.set()
        power.close()


def test_a_fit_gives_the_step_nearest_the_clock(tmp_path):
    steps = [
        FitStep(
            backend="cuda",
            clock_hertz=hertz,
            joules_per_operation=1e-12,
            joules_per_byte=1e-10,
            constant_watts=5,
        )
        for hertz in (306e6, 918e6, 612e6)
    ]
    file = tmp_path / "fit.json"
    EnergyFit(hardware="board", numerics_version=1, steps=steps).save(file)
    file.write_text(file.read_text().replace("\n", "\r\n"), "utf-8-sig")
    fit = EnergyFit.load(file)

    assert [fit.step_for("cuda", hertz) for hertz in (1, None, 624.75e6)] == steps
    assert fit.step_for("cpu", None) is None
    assert steps[0].joules(2e12, 3e10, 4) == pytest.approx(2 + 3 + 20)


def test_a_fit_holds_only_for_its_hardware_and_its_kernels(tmp_path, tree):
    step = FitStep(backend="cpu", joules_per_operation=1, joules_per_byte=0, constant_watts=0)
    job = SimpleNamespace(
        busy_seconds=lambda: [(SimpleNamespace(name="cpu"), 1)],
        work_done=lambda _: (7, 0),
        durations=(0, 1),
    )

    def outcome(root, **changes):
        right = {"hardware": tree.module.title, "numerics_version": NUMERICS_VERSION}
        EnergyFit(steps=[step], **right | changes).save(tmp_path / "fit.json")
        power = power_on(root, energy_fit=tmp_path / "fit.json")
        return power.estimate_joules(job), faults(power)

    assert outcome(tree.root) == (7, [])
    for root, changes, words in (
        (tree.root, {"hardware": "x"}, "other hardware: x; fit it again"),
        (tree.root, {"numerics_version": 0}, f"version 0, not {NUMERICS_VERSION}; fit it again"),
        (tmp_path, {}, "no power sensor shows"),
    ):
        joules, (fault,) = outcome(root, **changes)
        assert joules is None and "energy_fit is not used" in fault and words in fault


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "Invalid JSON"),
        ('{"version": 2}', "version"),
        ('{"hardware": "x"}', "numerics_version"),
        ('{"hardware": "x", "numerics_version": 1}', "steps"),
    ],
)
def test_a_broken_fit_is_refused_and_changes_nothing(tree, text, cause):
    power = power_on(tree.root)
    put(tree.root / "fit.json", text)
    changes = {"energy_fit": tree.root / "fit.json", "power_budget": 20}
    with pytest.raises(SettingsError, match=cause):
        power.reload(power.settings.model_copy(update=changes))

    assert power.governor.budget == 15
