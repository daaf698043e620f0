"""Finds the bytes of a model: a file, or a shipped example."""

import os
from dataclasses import dataclass
from pathlib import Path

from ssa_client._errors import ModelError

MAX_FILE_BYTES = 1 << 28  # a guard on this process's memory; the daemon states its own limit

EXAMPLES = Path(__file__).parents[1] / "examples"
EXAMPLE_END_TIMES = {
    "antithetic": 50.0,
    "ccasr": 600.0,
    "ccasr-bistable": 600.0,
    "gene": 60.0,
    "isomerization": 1000.0,
    "lotka-volterra": 30.0,
    "vilar": 200.0,
}


@dataclass(frozen=True)
class ModelFile:
    name: str
    content: bytes
    end_time: float | None = None  # the default of a shipped example


def read_model_file(source: str | os.PathLike[str]) -> ModelFile:
    """Reads a path or, where there is no such file, the example of that name."""
    path = Path(source)
    try:
        if isinstance(source, str) and source in EXAMPLE_END_TIMES and not path.is_file():
            return ModelFile(source, _example(source), EXAMPLE_END_TIMES[source])
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise ModelError(
            f"{str(source)!r} is neither a file nor an example ({', '.join(EXAMPLE_END_TIMES)})"
        ) from None
    except (OSError, ValueError, RuntimeError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ModelError(f"cannot read {str(source)[:200]!r}: {reason}") from None
    if len(content) > MAX_FILE_BYTES:
        raise ModelError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
    return ModelFile(os.fsencode(path.stem).decode(errors="replace"), content)


def example_models() -> dict[str, str]:
    """The names of the shipped models, each with a line on what it is."""
    return {
        name: _example(name).decode().splitlines()[0].lstrip("# ") for name in EXAMPLE_END_TIMES
    }


def _example(name: str) -> bytes:
    return (EXAMPLES / f"{name}.ant").read_bytes()
