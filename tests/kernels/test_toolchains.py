"""Compiling for the Jetsons' GPUs without a GPU, and what happens without a compiler."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ssa_kernels import CpuBackend, Program, ToolchainError, lower
from ssa_kernels.control.engine import CONTROL_FUNCTIONS, RECOVERY_KERNEL
from ssa_kernels.methods import blocked
from ssa_kernels.readers import read_model
from ssa_kernels.runtime.devices.nvrtc import NvrtcToolchain
from ssa_kernels.runtime.devices.toolchain import REDUCTIONS
from ssa_kernels.tasks.filter import FILTER
from ssa_kernels.tasks.likelihood import LIKELIHOOD, POOLING
from ssa_kernels.tasks.plan import PLAN
from tests.support.data import EXAMPLES, example
from tests.support.digests import CASES
from tests.support.engine import for_method, laid_out
from tests.support.marks import long_but

MODELS = {path.stem: path.read_bytes() for path in sorted(EXAMPLES.glob("*.ant"))}
NAMED = ("functions", "events", "tallies", "blocked events", "grouped events")
MODELS |= {name: CASES[name][0].encode() for name in NAMED}
MODELS["interleaved events"] = laid_out([CASES["events"][0]], is_interleaved=True).encode()


@pytest.fixture(
    params=[pytest.param(("cu11", "sm_72"), marks=pytest.mark.long), ("cu12", "sm_87")],
    ids=["xavier", "orin"],
)
def nvrtc(request, tmp_path):
    if not os.environ.get("SSA_TEST_NVRTC"):
        pytest.skip("run `make nvrtc` to fetch NVRTC, or set SSA_TEST_NVRTC")
    version, architecture = request.param
    libraries = Path(os.environ["SSA_TEST_NVRTC"], version).rglob("libnvrtc.so.*")
    return NvrtcToolchain.at(next(libraries), architecture, tmp_path)


def assert_compiles_without_spills(nvrtc, source):
    """Random draws, and a few words that the driver puts by, are not worth a block of threads."""
    cubin, log = nvrtc.compile_with_log(source, "--ptxas-options=-v")
    assert cubin.startswith(b"\x7fELF")
    assert max(map(int, re.findall(r"(\d+) bytes spill", log))) <= 16 or "HAS_DRAWS = 1" in source
    assert "warning" not in log


@pytest.mark.parametrize("name", long_but(MODELS, "gene", "grouped events"))
def test_models_compile_for_jetsons(nvrtc, name):
    assert_compiles_without_spills(nvrtc, nvrtc.source_of(lower(read_model(MODELS[name]))))


@pytest.mark.long
@pytest.mark.parametrize("source", [REDUCTIONS, POOLING.include, CONTROL_FUNCTIONS])
def test_shared_code_compiles_for_jetsons(nvrtc, source):
    assert_compiles_without_spills(nvrtc, source)


@pytest.mark.long
@pytest.mark.parametrize(
    "name", ["ccasr", "grouped events", "interleaved events", "toggle", "dividing-cell"]
)
@pytest.mark.parametrize("task", [FILTER, PLAN, LIKELIHOOD], ids=["filter", "plan", "likelihood"])
def test_experiments_compile_for_jetsons(nvrtc, name, task):
    program = lower(read_model(MODELS[name]))
    # A prior's draw may spill: that is the price of a fifth block on a multiprocessor.
    assert nvrtc.compile(nvrtc.source_of(program, task.include)).startswith(b"\x7fELF")


@pytest.mark.long
def test_recovery_compiles_for_jetsons(nvrtc):
    assert_compiles_without_spills(nvrtc, nvrtc.with_driver(RECOVERY_KERNEL))


def test_a_missing_compiler_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    with pytest.raises(ToolchainError, match=r"apt install g\+\+"):
        CpuBackend(tmp_path)


def test_missing_cupy_says_what_to_install(tmp_path):
    code = "import sys, ssa_kernels; sys.modules['cupy'] = None; ssa_kernels.CudaBackend('.')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "cuda11, cuda12 or cuda13" in done.stderr


def test_a_program_survives_storage_and_notices_damage():
    program = lower(read_model(example("ccasr") + b"\n"))
    data = program.to_bytes()
    restored = Program.from_bytes(data)
    assert (restored.to_bytes(), restored.channels) == (data, program.channels)
    with pytest.raises(ValueError, match="checksum"):
        Program.from_bytes(data[:50] + b"x" + data[51:])


ORDINARY_STEPS = {
    "direct": "".join(
        f"""{{
          HotState& state = *(HotState*)memory;
          const {kind}& constants = *(const {kind}*)(memory + 999);
          notice_quiet_events(state, constants);
          const Proposal proposal = propose(state, constants);
          if (!is_blocked(proposal, constants)) commit(state, proposal);
        }}"""
        for kind in ("HotConstants", "WideConstants")
    ),
    "blocked": "ordinary_step(*(Thread*)memory, t, own_rows(), *(const Constants*)(memory + 999));",
    "grouped": "ordinary_step(*(Walker*)memory, t, *(bool*)(memory + 999), memory[998]);",
}


def with_its_calls(ptx, name):
    """The bodies of a function and of those that it calls.

    It leaves out reporting a failure, and the grouped method's interpreter, which serves only
    triggers on the state and laws that are not mass action.
    """
    body = re.search(rf"(?ms)\b{name}\([^{{;]*^{{.*?^}}", ptx)[0]
    called = set(re.findall(r"\bcall(?:\.uni)?\s+(?:\(\w+\),\s+)?(\w+)", body))
    kept = (each for each in called if not re.search("fail|general_law|trigger", each))
    return body + "".join(with_its_calls(ptx, each) for each in kept)


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "is_interleaved"), [*((each, False) for each in ORDINARY_STEPS), ("grouped", True)]
)
def test_no_ordinary_step_uses_float64(nvrtc, method, is_interleaved):
    text = "=> X; 9\n2 X => Y; X*(X - 1)\nY => ; 0.1*Y\nX = 0; Y = 0"
    text = laid_out([text], is_interleaved) if method == "grouped" else for_method(text, method)
    source = nvrtc.source_of(lower(read_model(text.encode())))
    source += f"EXPORT void probe(Trajectory t, u64* memory) {{ {ORDINARY_STEPS[method]} }}"
    code = with_its_calls(nvrtc.compile_with_log(source, product="PTX")[0].decode(), "probe")
    assert "fma.rn.f32" in code
    assert set(re.findall(r"(\w+)[.\w]*\.f64", code)) <= {"ld", "st", "mov", "reg", "param", "selp"}


@pytest.mark.long
def test_the_blocked_method_fits_at_its_limits(nvrtc):
    """Xavier has the least shared memory, and a block of threads may have half of it."""
    species = blocked.MAX_ROWS - 1
    lines = (
        f"S{n % species} + S{n % 7} => S{n * 5 % species}; {1 + n / 999}*S{n % species}*S{n % 7}"
        for n in range(7, blocked.MAX_CHANNELS + 7)
        if n % species != n % 7
    )
    text = "\n".join([*lines, *(f"S{n} = 9" for n in range(species))])
    program = lower(read_model(text.encode()))
    log = nvrtc.compile_with_log(nvrtc.source_of(program), "--ptxas-options=-v")[1]
    assert program.method == "blocked"
    assert 0 < int(re.search(r"(\d+) bytes smem", log)[1]) <= 96 * 1024 / 3
    assert max(map(int, re.findall(r"(\d+) bytes spill", log))) == 0
