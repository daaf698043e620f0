"""What ran on the release runs today, with the same bits within one numerics version."""

import math

import pytest

from tests.docs.manual import tomllib
from tests.release.versions import TODAY, assert_none, losses

EXACT = ("refusals", "shipped specs")
SAMPLED = ("ensembles", "decisions", "shipped decisions", "review")


@pytest.fixture(scope="module", params=["released client", "today's client"])
def after(request, visit, with_new_daemon):
    if request.param == "released client":
        return with_new_daemon
    return visit("first", client=TODAY, daemon=TODAY)


@pytest.mark.parametrize("part", EXACT + SAMPLED)
def test_a_program_sees_the_same(before, after, part):
    values = part in EXACT or before.seen["numerics_version"] == after.seen["numerics_version"]
    assert before.seen[part]
    assert_none(losses(before.seen[part], after.seen[part], part, values=values))


def test_a_program_replays_and_draws_from_streams(before, after):
    assert [each["difference"] for each in after.seen["replay"]] == [""] * len(
        before.seen["replay"]
    )
    spans = {name: span[1:] for name, span in after.seen["draws"].items()}
    assert spans == {name: span[1:] for name, span in before.seen["draws"].items()}


def test_shipped_models_mean_the_same(release, serving):
    def understood_by(version):
        with serving(version) as daemon:
            return version.script("shipped_models.py", daemon.address)

    released, today = understood_by(release), understood_by(TODAY)
    assert released and released.keys() <= today.keys()
    for name, old in released.items():
        new = today[name]
        assert_none(losses(old["description"], new["description"], name))
        errors = 0 if old["numerics_version"] == new["numerics_version"] else 5
        for species, mean in old["mean"].items():
            error = math.hypot(old["error"][species], new["error"][species])
            assert abs(new["mean"][species] - mean) <= errors * error, (name, species)


def test_shipped_specs_say_the_same(release):
    def specs(version):
        files = version.root.glob("client/ssa_client/**/*.toml")
        return {file.name: tomllib.loads(file.read_text("utf-8")) for file in files}

    released, today = specs(release), specs(TODAY)
    assert released and {name: today.get(name) for name in released} == released
