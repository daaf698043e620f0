"""Exact stochastic simulation: model file -> reaction network -> program -> CUDA or CPU kernel.

program = lower(read_model(content))        # read_model is in ssa_kernels.readers
kernel = CpuBackend(cache_dir).load(program)
ensemble = Ensemble(program, EnsembleSpec(times, trajectories=1000, seed=1))
chunk = kernel.start(ensemble, range(1), range(1000))
while not chunk.advance(0.002):
    pass
mean, sd = chunk.summarize().mean_and_sd()
"""

from ssa_kernels.errors import (
    DeviceError,
    KernelsError,
    LimitError,
    ModelError,
    RequestError,
    SimulationError,
    ToolchainError,
    UnsupportedModelError,
)
from ssa_kernels.methods import lower
from ssa_kernels.model.network import Kind
from ssa_kernels.runtime.devices.toolchain import Toolchain
from ssa_kernels.runtime.program import ChannelInfo, EventInfo, Program, VariableInfo
from ssa_kernels.tasks.backend import Backend, Chunk, CpuBackend, CudaBackend, Kernel
from ssa_kernels.tasks.ensemble.request import (
    DEFAULT_MAX_EVENTS,
    Bins,
    Ensemble,
    EnsembleSpec,
    Schedule,
)
from ssa_kernels.tasks.ensemble.summary import Summary
from ssa_kernels.tasks.ensemble.value_counts import MAX_DISTINCT_VALUES
from ssa_kernels.version import BUILD_ID, NATIVE_ID, NUMERICS_VERSION

__all__ = [
    "BUILD_ID",
    "DEFAULT_MAX_EVENTS",
    "MAX_DISTINCT_VALUES",
    "NATIVE_ID",
    "NUMERICS_VERSION",
    "Backend",
    "Bins",
    "ChannelInfo",
    "Chunk",
    "CpuBackend",
    "CudaBackend",
    "DeviceError",
    "Ensemble",
    "EnsembleSpec",
    "EventInfo",
    "Kernel",
    "KernelsError",
    "Kind",
    "LimitError",
    "ModelError",
    "Program",
    "RequestError",
    "Schedule",
    "SimulationError",
    "Summary",
    "Toolchain",
    "ToolchainError",
    "UnsupportedModelError",
    "VariableInfo",
    "lower",
]
