"""Every name that the release offered is still there."""

import json
import re
from collections import defaultdict

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.docs.manual import tomllib
from tests.release.versions import HERE, TODAY, assert_none, losses, output_of

BY_POSITION = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def public_modules(release):
    """Those that have an `__all__`, and those that the manual imports."""
    files = {
        ".".join(file.relative_to(release.root).with_suffix("").parts[1:]): file
        for file in release.root.glob("*/ssa_*/**/*.py")
    }
    files = {name.removesuffix(".__init__"): file for name, file in files.items()}
    found = {name for name, file in files.items() if "\n__all__ =" in file.read_text("utf-8")}
    for module, names in re.findall(r"^from (ssa_[\w.]+) import (.*)", release.manual(), re.M):
        found |= {module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))}
    return sorted(found & files.keys())


def default_of(argument):
    """Where a header lies is private, also when it is a task that serves as a default."""
    return re.sub(r'#include "[^"]+"', "a task", str(argument.get("default")))


def broken_calls(released, today, place):
    """Why a call that fitted the first list of arguments might not fit the second."""
    now = {each["name"]: (at, each) for at, each in enumerate(today)}
    for at, old in enumerate(released):
        new_at, new = now.pop(old["name"], (None, None))
        if old["name"][0] == "_" and "default" in old:
            continue
        if new is None:
            yield f"{place} lost the argument {old['name']}"
        elif old["kind"] in BY_POSITION and (new_at != at or new["kind"] not in BY_POSITION):
            yield f"{place} moved the argument {old['name']}"
        elif new["kind"] not in (old["kind"], "POSITIONAL_OR_KEYWORD"):
            yield f"{place} takes {old['name']} in another way"
        elif "default" in old and default_of(old) != default_of(new):
            yield f"{place} changed the default of {old['name']}"
    for name, (_, new) in now.items():
        if "default" not in new and not new["kind"].startswith("VAR_"):
            yield f"{place} has a new argument without a default: {name}"


def broken_uses(released, today, place):
    for name, old in released.items():
        if (new := today.get(name)) is None:
            yield f"{place}.{name} is gone"
            continue
        if "arguments" in old and "arguments" not in new:
            yield f"{place}.{name} can no longer be called with public arguments"
        elif "arguments" in old:
            yield from broken_calls(old["arguments"], new["arguments"], f"{place}.{name}")
        yield from losses(old.get("bases", {}), new.get("bases", {}), f"{place}.{name}'s base ")
        yield from broken_uses(old.get("members", {}), new.get("members", {}), f"{place}.{name}")


def test_python_names_and_arguments(release):
    released = release.script("python_names.py", json.dumps(dict.fromkeys(public_modules(release))))
    assert "seed" in str(released["ssa_client"]["Model"]["members"]["ensemble"])
    wanted = {module: list(names) for module, names in released.items()}
    today = TODAY.script("python_names.py", json.dumps(wanted))
    assert_none(
        problem
        for module, names in released.items()
        for problem in broken_uses(names, today.get(module, {}), module)
    )


def usage(version, *command, within=None):
    """Subcommands, flags and their choices, from the help of argparse or of click."""
    text = version.command(*command, "--help", COLUMNS=200, NO_COLOR=1)
    found = {}
    for option in re.findall(r"^  (-\S+(?: \S+)*)", text, re.M):
        choices = re.search(r"[\w+-]+(?:[|,][\w+-]+)+", option)
        takes = {"a value": bool(re.search(r" [^-]", option))}
        takes |= dict.fromkeys(re.findall(r"[a-z][\w+-]*", choices[0]) if choices else (), True)
        found |= dict.fromkeys(re.findall(r"(?:^|, )(--?\w[\w-]*)", option), takes)
    listed = re.search(r"^commands:\n((?:  .*\n)+)", text, re.M | re.I)
    for name in re.findall(r"^ {2,4}([a-z][\w-]*)", listed[1] if listed else "", re.M):
        if within is None or name in within:
            found[name] = usage(version, *command, name, within=within and within[name])
    return found


@pytest.mark.parametrize("command", ["ssa-bench", "ssa-client", "ssa-daemon"])
def test_commands_and_flags(release, command):
    released = usage(release, command)
    assert "--help" in released and any(name[0] != "-" for name in released)
    assert_none(losses(released, usage(TODAY, command, within=released), command))


def test_scripts_extras_and_suites(release):
    def offered(version):
        project = tomllib.loads((version.root / "pyproject.toml").read_text())["project"]
        suites = re.findall(r"^\w+", version.command("ssa-bench", "list"), re.M)
        groups = {key: project[key] for key in ("scripts", "optional-dependencies")}
        return {key: dict.fromkeys(names) for key, names in (groups | {"suites": suites}).items()}

    assert_none(losses(offered(release), offered(TODAY)))


@pytest.fixture(scope="module")
def schemas(release):
    return release.script("schemas.py")


def test_settings(release, schemas, tmp_path):
    defaults = schemas["settings"] | {"state_dir": str(tmp_path)}
    lines = (f"{name} = {json.dumps(each)}" for name, each in defaults.items() if each is not None)
    (tmp_path / "ssa.toml").write_text("\n".join(lines))
    # An empty variable sets nothing, but its name is checked.
    variables = {f"SSA_DAEMON_{name.upper()}": "" for name in defaults}
    for file in (tmp_path / "ssa.toml", release.root / "systemd/ssa.toml"):
        TODAY.command("ssa-daemon", "--check", "--config", file, **variables)
    with pytest.raises(AssertionError, match="not a setting"):
        TODAY.command("ssa-daemon", "--check", SSA_DAEMON_NOTHING="")


def test_other_environment_variables(release):
    def named(version):
        files = version.root.glob("*/ssa_*/**/*.py")
        source = "".join(file.read_text("utf-8") for file in files)
        return dict.fromkeys(re.findall(r"\bSSA_[A-Z_]+", source))

    shown = {name: None for name in named(release) if name in release.manual()}
    assert "SSA_ADDRESS" in shown
    assert_none(losses(shown, named(TODAY)))


def test_the_lab_uses_every_spec_key(schemas):
    """So the tests that run it show that each key is still read, and means the same."""

    def has(table, key, *rest):
        inner = table.values() if key == "*" else [table[key]] if key in table else []
        return any(not rest or has(each, *rest) for each in inner)

    spec = tomllib.loads((HERE / "scripts/every_key.toml").read_text())
    assert "measure.*.noise.relative" in schemas["spec_keys"]
    assert [key for key in schemas["spec_keys"] if not has(spec, *key.split("."))] == []


def series(text):
    """For each metric: its type, and its samples' labels with their values."""
    found = {}
    for family in text_string_to_metric_families(text):
        labels = defaultdict(dict)
        for sample in family.samples:
            for label, value in sample.labels.items():
                is_measured = label == "le" or sample.name.endswith("_info")
                labels[label]["" if is_measured else value] = True
        if family.name.startswith("ssa_"):
            found[family.name] = {"type": family.type, "labels": dict(labels)}
    return found


def test_metrics_and_their_labels(release, before, with_new_daemon):
    released = series(before.metrics)
    shown = set(re.findall(r"`(ssa_\w+)", (release.root / "docs/monitoring.md").read_text()))
    assert {name.removesuffix("_total") for name in shown} <= released.keys(), "the lab misses some"
    assert_none(losses(released, series(with_new_daemon.metrics)))


def test_wire_fields(release):
    output_of("buf", "breaking", TODAY.root / "proto", "--against", release.root / "proto")
