"""Today's source and a release's, each with an interpreter that imports it."""

import json
import site
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

from tests.support.daemon import Daemon, clean_environment

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
COMMITS = [
    line for line in (HERE / "releases.txt").read_text().splitlines() if line and line[0] != "#"
]


def output_of(*command, **environment):
    command = [str(each) for each in command]
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", env=clean_environment(**environment)
    )
    assert done.returncode == 0, f"{' '.join(command)}\n{done.stdout}{done.stderr}"
    return done.stdout


@dataclass(frozen=True)
class Version:
    root: Path
    python: Path

    def command(self, name, *arguments, **environment):
        """Runs `ssa-client`, `ssa-daemon` or `ssa-bench`, and returns what it printed."""
        return output_of(self.python, "-m", name.replace("-", "_"), *arguments, **environment)

    def script(self, name, *arguments):
        """Runs a file of `scripts`, and returns the JSON that it printed."""
        return json.loads(output_of(self.python, HERE / "scripts" / name, *arguments))

    def daemon(self, **settings):
        return Daemon(command=(self.python, "-m", "ssa_daemon"), backend="cpu", **settings)

    def manual(self):
        pages = (*self.root.rglob("*.md"), *self.root.glob("examples/*.py"))
        return "\n".join(page.read_text("utf-8") for page in pages)


TODAY = Version(ROOT, Path(sys.executable))


def check_out(commit, folder):
    """Its interpreter has our dependencies, but not our editable install."""
    root, archive = folder / "source", folder / "source.tar"
    root.mkdir()
    output_of("git", "-C", ROOT, "archive", "--output", archive, commit)
    output_of("tar", "-xf", archive, "-C", root)
    venv.create(folder / "venv", symlinks=True)
    packages = sorted({each.parents[1] for each in root.glob("*/ssa_*/__init__.py")})
    (place,) = (folder / "venv").glob("lib/*/site-packages")
    (place / "release.pth").write_text("\n".join(map(str, packages + site.getsitepackages())))
    release = Version(root, folder / "venv/bin/python")
    found = output_of(release.python, "-c", "import ssa_daemon; print(ssa_daemon.__file__)")
    assert found.startswith(str(root))
    return release


def losses(released, today, place="", *, values=True):
    """Where today's JSON lacks or changes something of the release's. Objects may gain keys."""
    if isinstance(released, dict) and isinstance(today, dict):
        for key, each in released.items():
            if key in today:
                yield from losses(each, today[key], f"{place}/{key}", values=values)
            else:
                yield f"{place}/{key} is gone"
    elif isinstance(released, list) and isinstance(today, list) and len(released) == len(today):
        for index, pair in enumerate(zip(released, today, strict=True)):
            yield from losses(*pair, f"{place}/{index}", values=values)
    elif released != today and (values or isinstance(released, dict | list | bool)):
        yield f"{place} was {released!r:.200}, and is {today!r:.200}"


def assert_none(problems):
    problems = list(problems)
    assert not problems, "\n".join([f"{len(problems)} breaks with the release:", *problems[:40]])
