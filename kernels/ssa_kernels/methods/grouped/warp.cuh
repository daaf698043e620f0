// The grouped method on a GPU.
#pragma once
#include "methods/grouped/walker.h"

constexpr int BLOCKS = 4;
// Threads that need a careful step wait for company, until they have lost this many steps between them.
constexpr i32 PATIENCE = 64, STEPS_BETWEEN_LOOKS = 16;

// A row may have hundreds of dependents, so all threads of the warp renew them for the one that raised it.
INLINE void renew_dependents_together(Trajectory t, i32 row) {
  const Tables& model = tables_of(t);
  const i32 end = at(model.first_dependent, row + 1);
  ROLLED for (i32 first = at(model.first_dependent, row); first < end; first += 32) {
    i32 node = -1;
    if (const i32 i = first + threadIdx.x % 32; i < end) {
      const Dependent dependent = at(model.dependents, i);
      if (row_of(t, dependent.guard).bound != 0.0f) node = renew_group(t, dependent.group);
    }
    ROLLED while (__any_sync(WARP, node >= 0)) {
      __syncwarp();
      if (node >= 0) node = renew_node(t, node);  // threads that share a node write the same
    }
  }
}

// Called by every thread of a warp, and every thread takes part in each vote.
INLINE void ordinary_step(Walker& walker, Trajectory t, bool& is_going) {
  const Tables& model = tables_of(t);
  i32 channel = -1, next = 0, end = 0;
  if (is_going) is_going = propose(walker, t, channel);
  if (channel >= 0) next = at(model.first_change, channel), end = at(model.first_change, channel + 1);
  ROLLED for (; __any_sync(WARP, next < end); ++next) {
    i32 raised = -1;
    if (next < end && is_going) {
      const Change change = at(model.changes, next);
      if (change_count(t, channel, change, walker.clock, is_going)) raised = change.slot;
    }
    ROLLED for (u32 lanes = __ballot_sync(WARP, raised >= 0); lanes; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      const Trajectory theirs = {(Head*)__shfl_sync(WARP, (u64)t.head, lane), (Slot*)__shfl_sync(WARP, (u64)t.slots, lane)};
      __syncwarp();
      renew_dependents_together(theirs, __shfl_sync(WARP, raised, lane));
      __syncwarp();
    }
  }
  if (channel >= 0 && is_going) is_going = follow_up(walker, t, channel);
}

INLINE void run_a_while(Trajectory t, const Slice& slice) {
  const bool is_running = running(t), is_walking = can_walk(t);
  bool is_going = is_walking;
  Walker walker = walker_of(head_of(t));
  ROLLED for (i32 steps = 1, lost = 0; lost < PATIENCE && __any_sync(WARP, is_going); ++steps) {
    ordinary_step(walker, t, is_going);
    lost += __popc(__ballot_sync(WARP, is_running && !is_going));
    if (steps % STEPS_BETWEEN_LOOKS == 0 && __any_sync(WARP, is_over(slice))) break;
  }
  if (is_walking) store(walker, t);
  ROLLED for (int step = 0; step < (HAS_WINDOWS ? 4 : 1); ++step) {
    if (running(t) && !is_going) careful_step(t);
    __syncwarp();
  }
}
