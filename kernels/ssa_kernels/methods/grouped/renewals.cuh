// Renews the groups of all trajectories in a warp. One may have hundreds to renew, or each a few, so they
// are dealt out to the threads, 32 at a time. Weights depend only on the final bounds, so the bits are
// those of renewing each group at once.
#pragma once

// So many dependents from the first, or the group ~first alone.
struct Stale {
  i32 first, count;
};

INLINE Stale dependents_of(Trajectory t, i32 row) {
  const i32 first = at(tables_of(t).first_dependent, row);
  return {first, at(tables_of(t).first_dependent, row + 1) - first};
}

// Enough of another thread's trajectory to reach its slots.
INLINE Trajectory slots_of_lane(Trajectory t, i32 lane) { return {nullptr, (Slot*)__shfl_sync(WARP, (u64)t.slots, lane)}; }

// Returns the parent, or -1 if the group's weight stands.
INLINE i32 renew_stale(Trajectory t, i32 index) {
  const Dependent dependent = index < 0 ? Dependent{~index} : at(tables_of(t).dependents, index);
  return index < 0 || row_of(t, dependent.guard).bound != 0.0f ? renew_group(t, dependent.group) : -1;
}

INLINE void renew_together(Trajectory t, Stale stale) {
  const i32 lane = threadIdx.x % 32;
  i32 end = stale.count;  // of this thread's turns, with all threads' in a row
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    const i32 before = __shfl_up_sync(WARP, end, distance);
    if (lane >= distance) end += before;
  }
  const i32 turns = __shfl_sync(WARP, end, 31);
  ROLLED for (i32 turn = lane; turn - lane < turns; turn += 32) {
    i32 owner = 0;
    UNROLL for (int half = 16; half; half /= 2)
      if ((i32)__shfl_sync(WARP, end, owner + half - 1) <= turn) owner += half;
    const Trajectory theirs = slots_of_lane(t, owner);
    const i32 index = turn + (i32)__shfl_sync(WARP, stale.first + stale.count - end, owner);
    __syncwarp();
    i32 node = turn < turns ? renew_stale(theirs, index) : -1;
    ROLLED while (__any_sync(WARP, node >= 0)) {
      __syncwarp();
      if (node >= 0) node = renew_node(theirs, node);  // threads that share a node write the same
    }
  }
  __syncwarp();
}
