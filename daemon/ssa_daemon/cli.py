"""The `ssa-daemon` command."""

import os
import sys
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from ssa_daemon.errors import StartError
from ssa_daemon.settings import Settings, load_settings

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_INSTALLED_CONFIG = Path("/etc/ssa/ssa.toml")


@app.callback(invoke_without_command=True, subcommand_metavar="[doctor]")
def serve(
    context: typer.Context,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, in TOML.")] = None,
    listen: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ADDRESS",
            help="HOST:PORT or unix:PATH; may be repeated. Default: ssa.sock in the state"
            " directory, or in /run/ssa under systemd.",
        ),
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Where to serve /metrics, or off. Default: 127.0.0.1:9755."
        ),
    ] = None,
    state_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where models, streams and experiments are kept."),
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(metavar="auto|cpu|cuda", help="What to run on. Default: all that work."),
    ] = None,
    cpu_threads: Annotated[
        int | None, typer.Option(metavar="N", help="Simulation threads. Default: one a core.")
    ] = None,
    power_budget: Annotated[
        str | None,
        typer.Option(
            metavar="WATTS", help="The mean power to hold, or off. Default: 15 on a Jetson."
        ),
    ] = None,
    idle_exit: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Exit after this long without a call or a client."),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Check the settings, and exit.")] = False,
    version: Annotated[bool, typer.Option("--version", help="Show the version, and exit.")] = False,
) -> None:
    """Serve exact stochastic simulations over gRPC.

    Flags win over SSA_DAEMON_* environment variables, which win over the settings file.
    """
    if version:
        print("ssa-daemon", metadata.version("ssa-service"))
        raise typer.Exit
    given = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    flags = {name: value for name, value in given.items() if name in Settings.model_fields}
    if context.invoked_subcommand:
        context.obj = config, flags
        return
    load = partial(load_settings, config, flags)
    settings = load()
    if check:
        from ssa_daemon.lifecycle import preflight

        preflight.check(settings)
    else:
        from ssa_daemon import daemon

        daemon.run(settings, load)


@app.command()
def doctor(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help=f"Settings. Default: {_INSTALLED_CONFIG}, if it exists."),
    ] = None,
) -> None:
    """Say what this machine offers, and what to fix."""
    from ssa_daemon.doctor import examine

    earlier, flags = context.obj
    config = config or earlier or (_INSTALLED_CONFIG if _INSTALLED_CONFIG.exists() else None)
    if not examine(partial(load_settings, config, flags), config):
        raise typer.Exit(1)


def main() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Read when NumPy loads. Its BLAS would otherwise start a thread and a buffer for each core.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Read when gRPC loads. Its own lines are not JSON, and its fork handlers stall other calls.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    try:
        app(prog_name="ssa-daemon")
    except StartError as error:
        print(f"ssa-daemon: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
