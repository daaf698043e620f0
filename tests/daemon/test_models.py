import shutil
import sys
from pathlib import Path

import pytest

import ssa_kernels
from ssa_proto import simulation_pb2 as pb
from tests.daemon.models import BIRTH_DEATH, ENDLESS, assert_same, variant
from tests.support.daemon import refused

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc and limits")


def describe(daemon, model_id, **more):
    return daemon.stub.DescribeModel(pb.DescribeModelRequest(model_id=model_id, **more))


def loads(daemon, source):
    return daemon.metric("ssa_model_load_duration_seconds_count", source=source)


def cached_files(daemon):
    return {path for path in daemon.cache_dir.rglob("*") if path.is_file()}


def test_describe_tells_what_was_understood(daemon):
    text = """
        feed: $Food => A; k*Food
        drain: A => ; 5
        twice := 2*A
        pulse: at time >= 2: k = 0
        A = 3; Food = 1.5; k = 2
    """
    loaded = daemon.load_reply(text, name="feed.ant")
    found = describe(daemon, loaded.model.id)

    assert found.model == loaded.model
    assert (found.model.name, found.model.method) == ("feed.ant", "direct")
    assert (found.model.species_count, found.model.channel_count) == (1, 2)
    assert {each.name: (each.kind, each.value) for each in found.variables}.items() >= {
        "A": (pb.VARIABLE_KIND_SPECIES, 3),
        "Food": (pb.VARIABLE_KIND_BOUNDARY_SPECIES, 1.5),
        "k": (pb.VARIABLE_KIND_PARAMETER, 2),
    }.items()
    assert [each.name for each in found.channels] == ["feed", "drain"]
    assert "Food" in found.channels[0].law
    assert [each.name for each in found.events] == ["pulse"]
    assert list(found.observables) == ["twice"]
    assert set(found.state_names) == {"A", "k"}
    assert any("drain" in warning for warning in found.warnings)
    assert loaded.warnings == found.warnings
    assert len(describe(daemon, loaded.model.id, max_channels=1).channels) == 1


@pytest.mark.long
def test_the_id_follows_the_content_and_the_scale_but_not_the_name(daemon):
    text = "A => ; A\nA = 2"
    plain = daemon.load(text)
    renamed = daemon.load_reply(text, name="Robert'); DROP TABLE models; --")
    scaled = daemon.load_reply(text, molecules_per_unit=50).model

    assert (renamed.model.id, renamed.compiled) == (plain, False)
    assert renamed.model in daemon.models()
    assert not renamed.model.HasField("molecules_per_unit")
    assert (scaled.id != plain, scaled.molecules_per_unit) == (True, 50)
    assert list(daemon.run(scaled.id, times=[0]).mean) == [100]


@pytest.mark.long
def test_unloading_forgets_a_model_but_lets_its_jobs_go_on(daemon):
    model = daemon.load(variant("unloaded"))
    updates = daemon.stream(model, **ENDLESS)
    next(updates)
    daemon.stub.UnloadModel(pb.UnloadModelRequest(model_id=model))

    assert model not in [each.id for each in daemon.models()]
    with refused("NOT_FOUND", "not_found"):
        daemon.run(model)
    with refused("NOT_FOUND", "not_found"):
        daemon.stub.UnloadModel(pb.UnloadModelRequest(model_id=model))
    assert len({next(updates).progress.events for _ in range(3)}) > 1
    updates.cancel()


def test_concurrent_loads_compile_once(daemon):
    before = loads(daemon, "compiler")
    request = pb.LoadModelRequest(content=variant("concurrent").encode())
    replies = [call.result() for call in [daemon.stub.LoadModel.future(request) for _ in range(20)]]

    assert len({reply.model.id for reply in replies}) == 1
    assert sum(reply.compiled for reply in replies) == 1
    assert loads(daemon, "compiler") == before + 1


@pytest.mark.long
def test_models_survive_a_kill_and_a_damaged_or_missing_cache(start_daemon):
    daemon = start_daemon(cache_dir=None)
    common_files = cached_files(daemon)
    model = daemon.load(BIRTH_DEATH, name="mine")
    expected = daemon.run(model, seed=1)
    own_files = cached_files(daemon) - common_files

    def restart_and_run(damaged, damage, compiles):
        daemon.kill()
        for path in damaged:
            damage(path)
        daemon.start()
        assert [(m.id, m.name, m.resident) for m in daemon.models()] == [(model, "mine", False)]
        assert_same(daemon.run(model, seed=1), expected)
        assert (loads(daemon, "compiler"), loads(daemon, "disk")) == (compiles, 1 - compiles)

    def flip_a_bit(path):
        data = bytearray(path.read_bytes() or b"\0")
        data[len(data) // 2] ^= 1
        path.write_bytes(data)

    programs = {path for path in own_files if path.suffix == ".program"}
    restart_and_run([], None, compiles=0)
    restart_and_run(programs, flip_a_bit, compiles=1)
    restart_and_run(own_files - programs, flip_a_bit, compiles=1)
    restart_and_run(cached_files(daemon), lambda path: path.write_bytes(b""), compiles=1)


@pytest.mark.long
def test_the_least_recently_used_models_leave_memory_and_then_the_store(start_daemon):
    daemon = start_daemon(max_resident_models=2, max_stored_models=3)
    kept, second = daemon.load(variant(0)), daemon.load(variant(1))
    daemon.run(kept)
    third = daemon.load(variant(2))
    assert [(m.id, m.resident) for m in daemon.models()] == [
        (third, True),
        (kept, True),
        (second, False),
    ]

    daemon.run(kept)
    fourth = daemon.load(variant(3))
    assert [each.id for each in daemon.models()] == [fourth, kept, third]
    assert (daemon.info().stored_models, daemon.info().resident_models) == (3, 2)
    assert daemon.run(third).trajectories == 8


@pytest.mark.long
def test_the_disk_cache_is_bounded_and_spares_other_files(start_daemon, tmp_path):
    bystander = tmp_path / "notes.txt"
    bystander.write_text("mine")
    daemon = start_daemon(cache_dir=tmp_path, max_cache_bytes=1, max_resident_models=1)
    first = daemon.load(BIRTH_DEATH)
    daemon.load(variant(1))

    assert {path for path in cached_files(daemon) if path.stat().st_size} == {bystander}
    assert daemon.run(first).trajectories == 8


def test_an_upgrade_under_a_running_daemon_asks_for_a_restart(start_daemon, tmp_path):
    installed = shutil.copytree(Path(ssa_kernels.__file__).parent, tmp_path / "ssa_kernels")
    daemon = start_daemon(environment={"PYTHONPATH": tmp_path})
    with (installed / "runtime/trajectory/trajectory.h").open("a") as header:
        header.write("// changed\n")

    with refused("FAILED_PRECONDITION", "toolchain", "restart"):
        daemon.load(variant("upgraded"))


def test_a_load_has_a_time_limit(start_daemon):
    daemon = start_daemon(max_load_seconds=0.02)
    with refused("RESOURCE_EXHAUSTED", "limit", "max_load_seconds"):
        daemon.load(variant("slow"))
    assert not daemon.models()


@pytest.mark.long
@linux_only
def test_a_load_has_a_memory_limit(start_daemon):
    daemon = start_daemon(max_load_bytes=150 << 20)
    parameters = "".join(f'<parameter id="k{k}" value="1"/>' for k in range(300_000))
    sbml = f"""<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4">
        <model><listOfParameters>{parameters}</listOfParameters></model></sbml>"""
    with refused("RESOURCE_EXHAUSTED", "limit", "max_load_bytes"):
        daemon.load(sbml)
    assert not daemon.models()


@linux_only
def test_a_stuck_reader_holds_up_nothing_and_its_crash_is_a_clean_error(daemon, gene):
    text = variant("crash")
    loading = daemon.stub.LoadModel.future(pb.LoadModelRequest(content=text.encode()))
    reader = daemon.suspend_reader()
    try:
        assert daemon.run(gene).trajectories == 8
    finally:
        reader.kill()

    with refused("INVALID_ARGUMENT", "bad_model", "crashed"):
        loading.result()
    assert daemon.load_reply(text).compiled
