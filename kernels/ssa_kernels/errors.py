"""What can go wrong, sorted by who can mend it. Every message is written for a user."""

from collections.abc import Sequence


class KernelsError(Exception):
    """The base of this package's errors."""


class ModelError(KernelsError):
    """The model file is broken or ambiguous."""


class UnsupportedModelError(ModelError):
    """The model is valid, but uses something that cannot be simulated exactly."""


class RequestError(KernelsError):
    """A name or a value in the request does not fit the model."""


class LimitError(KernelsError):
    """A model or a request is past a stated limit."""


class SimulationError(KernelsError):
    """A trajectory reached a state from which the model does not say how to go on."""


class ToolchainError(KernelsError):
    """A compiler, CuPy or a GPU is missing or failed."""


class DeviceError(ToolchainError):
    """A CUDA call failed."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.is_sticky = status in (700, 702, 710, *range(714, 720))
        """All later CUDA work in this process will fail too."""


def listing(names: Sequence[str], shown: int = 6) -> str:
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(name[:80] for name in names[:shown]) + rest


def circular(names: Sequence[str]) -> ModelError:
    return ModelError(f"these are defined in terms of themselves: {listing(names)}")
