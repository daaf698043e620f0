"""Finds species whose counts follow from the others', as a product's does in a closed system."""

from __future__ import annotations

from collections.abc import Sequence, Set

import numpy as np

from ssa_kernels.model.network import Channel

_LARGEST_WEIGHTED_CHANGE = 2**12
"""Keeps the weighted changes of a few hundred reactions exact in float32."""


def deducible_species(channels: Sequence[Channel], needed: Set[int]) -> dict[int, dict[int, int]]:
    """For each, whole weights of the other species' changes that add up to its own change.

    None of them is `needed`, and none has a weight in another's sum.
    """
    changes = [dict(channel.changes) for channel in channels]
    order = sorted({s for change in changes for s in change}, key=lambda s: (s not in needed, s))
    rows = {species: np.array([change.get(species, 0) for change in changes]) for species in order}
    basis = order[:1]
    found = {}
    for species in order[1:]:
        matrix = np.column_stack([rows[member] for member in basis])
        solution = np.linalg.lstsq(matrix, rows[species], rcond=None)[0]
        if not np.allclose(matrix @ solution, rows[species]):
            basis.append(species)
        elif species not in needed:
            weights = np.rint(solution)
            is_small = (abs(matrix) @ abs(weights)).max() <= _LARGEST_WEIGHTED_CHANGE
            if is_small and np.array_equal(matrix @ weights, rows[species]):
                found[species] = {s: int(w) for s, w in zip(basis, weights, strict=True) if w}
    return found
