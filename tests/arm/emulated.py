"""A device whose kernels are compiled for aarch64, and run under qemu-user."""

import subprocess
from pathlib import Path

import numpy as np

from ssa_kernels.runtime.devices.cxx import COMMON_OPTIONS, INSTRUCTION_SETS, CxxToolchain
from ssa_kernels.runtime.devices.device import TALLY, Buffer, Device, Module, Stepper, Zeros

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"

_BASE = 2**36


class EmulatedArm(Device):
    """All of its memory is one array, which travels with every call."""

    name = "arm"
    description = "NEON, emulated"
    chunk_bytes = 2**20
    most_waves = 2**10

    def __init__(self, directory):
        self.directory = directory
        neon = INSTRUCTION_SETS["neon"]
        self.toolchain = CxxToolchain(directory, COMPILER, COMMON_OPTIONS, (COMPILER,), neon)
        self.memory, self._used = np.zeros(2**24, np.uint8), 0
        source, server = Path(__file__).with_name("remote_library.cpp"), directory / "server"
        subprocess.run([COMPILER, source, "-o", server, "-ldl"], check=True)
        command = [EMULATOR, "-L", "/usr/aarch64-linux-gnu", "-cpu", "cortex-a57", server]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def execute(self, library, function, arguments, seconds=0.0):
        words = " ".join(map(str, [*arguments, 0, 0, 0, 0, 0, 0][:6]))
        memory = self.memory[: self._used].data
        self.process.stdin.write(
            f"{library} {function} {_BASE} {self._used} {seconds} {words}\n".encode()
        )
        self.process.stdin.write(memory)
        self.process.stdin.flush()
        assert self.process.stdout.readinto(memory) == self._used

    def module(self, binary):
        path = self.directory / f"{hash(binary):x}.library"
        if not path.exists():  # it may be mapped already
            path.write_bytes(binary)
        return _Library(self, path)

    def places(self, width, items, place_bytes):
        return width

    def interrupt(self):
        """Nothing else runs meanwhile."""

    def allocate(self, size):
        start, self._used = self._used, self._used + size + -size % 64
        return Buffer(_BASE + start, self.memory[start:][:size])

    def upload(self, data):
        buffer = self.allocate(len(data))
        buffer.owner[:] = np.frombuffer(data, np.uint8)
        return buffer

    def read(self, buffer, offset, count):
        return np.frombuffer(buffer.owner, np.float64, count, offset)


class _Library(Module):
    def __init__(self, device, path):
        self.device, self.path = device, path

    def call(self, name, threads, arguments):
        words, results = [], []
        for argument in arguments:
            if isinstance(argument, int):
                words.append(argument)
                continue
            data = np.zeros(*argument) if isinstance(argument, Zeros) else argument
            buffer = self.device.upload(data if isinstance(data, bytes) else data.tobytes())
            words.append(buffer.address)
            if isinstance(argument, Zeros):
                results.append(buffer.owner.view(argument.dtype).reshape(argument.shape))
        self.device.execute(self.path, name, words)
        return [result.copy() for result in results]

    def width(self, *, is_memory_bound=False):
        return 1 if is_memory_bound else INSTRUCTION_SETS["neon"].lanes

    def stepper(self, context, tally, places, spreads):
        return _Stepper(self, self.device.upload(context), tally)


class _Stepper(Stepper):
    def __init__(self, library, context, tally):
        self._library, self._context, self._tally, self._is_fresh = library, context, tally, 1

    def advance(self, seconds):
        arguments, self._is_fresh = [self._context.address, self._is_fresh], 0
        self._library.device.execute(self._library.path, "advance", arguments, seconds)
        return TALLY.read(self._tally.owner)
