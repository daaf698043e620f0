// The grouped method on a GPU.
#pragma once
#include "methods/grouped/renewals.cuh"
#include "methods/grouped/walker.h"

constexpr int BLOCKS = 4;
// Threads that need a careful step wait for company, until they have lost this many steps between them.
constexpr i32 PATIENCE = 64, STEPS_BETWEEN_LOOKS = 16;

// Called by every thread of a warp, and every thread takes part in each vote.
INLINE void ordinary_step(Walker& walker, Trajectory t, bool& is_going) {
  const Tables& model = tables_of(t);
  Stale missed = {};
  u64 raised = 0;  // up to three rows, each plus one
  const auto note = [&](i32 row) {
    if (raised >> 2 * ROW_BITS) renew_dependents(t, row);
    else raised = raised << ROW_BITS | (row + 1);
  };
  i32 channel = -1;
  if (is_going) is_going = propose(walker, t, channel, [&](Trajectory, i32 group, i32 loose) { missed = {~group, tighten(t, loose)}; });
  if (channel >= 0) {
    const i32 end = at(model.first_change, channel + 1);
    ROLLED for (i32 i = at(model.first_change, channel); i < end && is_going; ++i) {
      const Change change = at(model.changes, i);
      if (change_count(t, channel, change, walker.clock, is_going)) note(change.slot);
    }
    is_going = is_going && follow_up(walker, t, channel, note);
  }
  ROLLED for (; __any_sync(WARP, raised || missed.count); raised >>= ROW_BITS, missed = {})
    renew_together(t, raised ? dependents_of(t, factor(raised, 0) - 1) : missed);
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
