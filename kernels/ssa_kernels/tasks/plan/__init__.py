"""Rollouts of candidate plans from a cell's particles, and the kernels that make candidates."""

from ssa_kernels.runtime.packing import Header

PLAN, SEARCH = Header("tasks/plan/plan.h"), Header("tasks/plan/response.h")
LEVER, MOVE, SPACE = PLAN.struct("Lever"), PLAN.struct("Move"), SEARCH.struct("Space")
