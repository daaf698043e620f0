"""Device memory for particle clouds. A cloud never changes, so cells and steps can share it."""

from __future__ import annotations

import mmap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssa_kernels.runtime.devices.device import Buffer, Device

SLAB_BYTES = 2**20


@dataclass(eq=False, slots=True)
class _Slab:
    buffer: Buffer
    places: int
    free: list[int]
    """Addresses. Any thread may append one, so they are taken from the front."""


class Cloud:
    __slots__ = ("address", "slab")

    def __init__(self, slab: _Slab, address: int) -> None:
        self.slab = slab
        self.address = address

    def __del__(self) -> None:
        self.slab.free.append(self.address)


class CloudPool:
    """One thread at a time takes and trims. Any thread may read a cloud, or let go of one."""

    def __init__(self, device: Device, values: int) -> None:
        self.cloud_bytes = 8 * values
        self.places = 0
        """How many clouds its memory has room for."""
        self._device = device
        self._values = values
        self._slabs: list[_Slab] = []

    @property
    def used(self) -> int:
        return self.places - sum([len(slab.free) for slab in self._slabs])

    def take(self, count: int) -> list[Cloud]:
        """The oldest slabs fill first, so that others empty."""
        clouds: list[Cloud] = []
        with_room = (slab for slab in self._slabs if slab.free)
        while len(clouds) < count:
            most = min(self.places // 4, SLAB_BYTES // self.cloud_bytes)
            clouds += _take(next(with_room, None) or self._add(max(1, most)), count - len(clouds))
        return clouds

    def adopt(self, data: bytes) -> list[Cloud]:
        """Makes a slab of these clouds."""
        count = len(data) // self.cloud_bytes
        return _take(self._add(count, data), count)

    def read(self, clouds: Sequence[Cloud]) -> bytes:
        """One after the other, with one copy from each slab."""
        by_slab: dict[_Slab, list[Cloud]] = {}
        for cloud in clouds:
            by_slab.setdefault(cloud.slab, []).append(cloud)
        contents = {}
        for slab, held in by_slab.items():
            buffer, addresses = slab.buffer, [cloud.address for cloud in held]
            start = min(addresses)
            length = (max(addresses) - start) // 8 + self._values
            span = self._device.read(buffer, start - buffer.address, length)
            for address in addresses:
                contents[address] = span[(address - start) // 8 :][: self._values].tobytes()
        return b"".join([contents[cloud.address] for cloud in clouds])

    def trim(self, places: int) -> None:
        """Frees empty slabs for as long as it has more places than that."""
        if self.places <= places:
            return
        kept = []
        for slab in self._slabs:
            if self.places > places and len(slab.free) == slab.places:
                self.places -= slab.places
            else:
                kept.append(slab)
        self._slabs = kept

    def _add(self, places: int, data: bytes = b"") -> _Slab:
        device, size = self._device, places * self.cloud_bytes
        if device.name == "cpu":
            buffer = _mapped(size, data)
        else:
            buffer = device.upload(data) if data else device.allocate(size)
        self.places += places
        addresses = range(buffer.address, buffer.address + size, self.cloud_bytes)
        self._slabs.append(slab := _Slab(buffer, places, list(addresses)))
        return slab


def _take(slab: _Slab, most: int) -> list[Cloud]:
    addresses = slab.free[:most]
    del slab.free[: len(addresses)]
    return [Cloud(slab, address) for address in addresses]


def _mapped(size: int, data: bytes) -> Buffer:
    """The heap would keep a freed gigabyte, or stall every thread while it gave that back."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    memory.write(data)
    return Buffer(np.frombuffer(memory, np.uint8).ctypes.data, memory)
