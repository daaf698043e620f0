"""Reads and writes formulas."""

from ssa_kernels.model.formatting import format_expression
from ssa_kernels.model.infix import MAX_DEPTH, MAX_LENGTH, NAME, parse

__all__ = ["MAX_DEPTH", "MAX_LENGTH", "NAME", "format_expression", "parse"]
