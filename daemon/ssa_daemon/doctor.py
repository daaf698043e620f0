"""`ssa-daemon doctor`: what this machine offers, and what to fix. It changes nothing."""

from __future__ import annotations

import grp
import os
import platform
import shutil
import socket
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

import grpc

from ssa_daemon.core import VERSION
from ssa_daemon.errors import SettingsError
from ssa_daemon.lifecycle.preflight import check
from ssa_daemon.power import Finding, Power
from ssa_daemon.processors import expected_backends
from ssa_daemon.service.enums import BACKENDS
from ssa_daemon.settings import Settings
from ssa_daemon.trial import start_trial
from ssa_proto import simulation_pb2 as pb
from ssa_proto.simulation_pb2_grpc import SimulationServiceStub

_VERDICTS = {True: "ok", None: "note", False: "FIX"}
_SERVICE = "ssa-daemon.service"
_MIN_FREE_BYTES = 500 << 20
_ANSWER_SECONDS = 5
_GPU_NODES = ("nvmap", "nvhost-ctrl-gpu", "nvgpu/igpu0/ctrl", "nvidiactl", "dri/renderD128")


def examine(load: Callable[[], Settings], config: Path | None) -> bool:
    """Prints each finding. Returns whether nothing needs fixing."""
    is_well = True
    for finding in _findings(load, config):
        print(f"{_VERDICTS[finding.ok]:<5}{finding.text}", flush=True)
        if finding.advice and not finding.ok:
            print(f"     -> {finding.advice}")
        is_well &= finding.ok is not False
    return is_well


def _findings(load: Callable[[], Settings], config: Path | None) -> Iterator[Finding]:
    python = platform.python_version()
    yield Finding(True, f"ssa-daemon {VERSION}, Python {python}, {platform.machine()}", "")
    try:
        settings = load()
        power = Power(settings)
    except SettingsError as error:
        yield Finding(False, str(error), "mend that, and run the doctor again")
        return
    yield Finding(True, f"settings: {config or 'the defaults'}", "")
    yield _directory("state", settings.state_dir, needs_execution=False)
    yield _directory("cache", settings.cache_root, needs_execution=True)
    yield from _backends(settings)
    yield from power.diagnose()
    yield from _access(settings)
    yield from _service()
    for address in settings.addresses:
        if address.startswith("unix:"):
            yield (listening := _socket(path := Path(address.removeprefix("unix:"))))
            if listening.ok:
                yield _running_backends(path, expected_backends(settings))


def _directory(kind: str, path: Path, *, needs_execution: bool) -> Finding:
    existing = next(each for each in (path, *path.parents) if os.access(each, os.F_OK))
    title, free = f"{kind} directory {path}", shutil.disk_usage(existing).free
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        return Finding(
            False,
            f"{title}: this user cannot write there",
            f"choose another {kind}_dir; for the service, run `sudo -u ssa ssa-daemon doctor`",
        )
    if needs_execution and os.statvfs(existing).f_flag & os.ST_NOEXEC:
        return Finding(False, f"{title}: mounted noexec", f"choose another {kind}_dir")
    return Finding(free >= _MIN_FREE_BYTES, f"{title}: {free / 1e9:.1f} GB free", "make room")


def _backends(settings: Settings) -> Iterator[Finding]:
    nodes = [node for name in _GPU_NODES if (node := Path("/dev", name)).exists()]
    wanted = {*expected_backends(settings), *("cuda" for node in nodes if "nv" in str(node))}
    for name in ("cpu", "cuda"):
        if settings.backend not in ("auto", name):
            continue
        trial = start_trial(name)
        said = trial.communicate()[0].strip()
        if trial.returncode == 0:
            yield Finding(True, f"{name} backend: {said}; a kernel runs", "")
        elif name not in wanted:
            yield Finding(None, "cuda backend: this machine has no NVIDIA GPU", "")
        else:
            why = said or f"`python -m ssa_daemon.trial {name}` crashed or hung"
            yield Finding(False, f"{name} backend: does not work", why)
            if name == "cuda":
                yield from (_closed_node(n) for n in nodes if not os.access(n, os.R_OK | os.W_OK))


def _closed_node(node: Path) -> Finding:
    group = grp.getgrgid(node.stat().st_gid).gr_name
    return Finding(False, f"this user cannot open {node}", f"sudo usermod -aG {group} USER")


def _access(settings: Settings) -> Iterator[Finding]:
    try:
        access = check(settings)
    except SettingsError as error:
        yield Finding(False, "the daemon would not start", str(error))
        return
    for address in settings.addresses:
        if address in access.unprotected:
            yield Finding(None, f"{address}: open to anyone on the network", "use TLS and a token")
        elif not address.startswith("unix:"):
            yield Finding(True, f"{address}: {access.description}", "")
    for secret in filter(None, (settings.tls_key, settings.token_file)):
        if secret.stat().st_mode & 0o044:
            yield Finding(False, f"other users can read {secret}", f"chmod go= {secret}")


def _service() -> Iterator[Finding]:
    if not Path("/run/systemd/system").is_dir():
        return
    command = ["systemctl", "show", _SERVICE, "--property=LoadState,ActiveState,NRestarts"]
    output = subprocess.run(command, capture_output=True, encoding="utf-8").stdout
    state = dict(line.split("=", 1) for line in output.splitlines())
    if state.get("LoadState") != "loaded":
        yield Finding(None, f"{_SERVICE} is not installed", "sudo systemd/install.sh")
        return
    is_active, restarts = state["ActiveState"] == "active", int(state["NRestarts"])
    yield Finding(
        None if is_active and restarts else is_active,
        f"{_SERVICE} is {state['ActiveState']}; automatic restarts: {restarts}",
        f"see `journalctl -u {_SERVICE}`",
    )


def _socket(path: Path) -> Finding:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(str(path))
        except PermissionError:
            advice = "sudo usermod -aG ssa USER, and log in again"
            return Finding(False, f"this user may not use {path}", advice)
        except OSError:
            return Finding(None, f"no daemon listens at {path}", "")
    return Finding(True, f"a daemon listens at {path}", "")


def _running_backends(path: Path, expected: list[str]) -> Finding:
    """The daemon may lack what works here: it has a sandbox, and may have started too early."""
    advice = f"its log says why: `journalctl -u {_SERVICE}`"
    with grpc.insecure_channel(f"unix:{quote(bytes(path))}") as channel:
        try:
            info = SimulationServiceStub(channel).GetInfo(pb.GetInfoRequest(), _ANSWER_SECONDS)
        except grpc.RpcError as error:
            return Finding(False, f"that daemon does not answer ({error.code().name})", advice)
    found = {each.backend for each in info.backends}
    text = "that daemon runs on " + " and ".join(k for k, v in BACKENDS.items() if v in found)
    if missing := [name for name in expected if BACKENDS[name] not in found]:
        return Finding(False, f"{text}, and has no {' or '.join(missing)} backend", advice)
    return Finding(True, text, "")
