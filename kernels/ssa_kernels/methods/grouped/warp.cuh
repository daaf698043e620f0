// The grouped method on a GPU.
#pragma once
#include "methods/grouped/renewals.cuh"
#include "methods/grouped/walker.h"

constexpr int BLOCKS = 4;
// Threads that need a careful step wait for company, until they have lost this many steps between them.
constexpr i32 PATIENCE = 256, STEPS_BETWEEN_LOOKS = 16;
// Catching up with this many slots costs less than one step saves by lagging.
constexpr float SLOTS_PER_STEP = 4;

// Called by every thread of a warp, and every thread takes part in each vote.
INLINE void ordinary_step(Walker& walker, Trajectory t, bool& is_going, bool lags) {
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
      if (change_count(t, channel, change, walker.clock, is_going, lags)) note(change.slot);
    }
    is_going = is_going && follow_up(walker, t, channel, note);
  }
  ROLLED for (; __any_sync(WARP, raised || missed.count); raised >>= ROW_BITS, missed = {})
    renew_together(t, raised ? dependents_of(t, factor(raised, 0) - 1) : missed);
}

// Writing a count to its slot as well as its row nearly doubles a step's traffic. So where nothing reads
// the slots for long enough, they catch up only before a careful step or a failure.
INLINE bool pays_to_lag(const Walker& walker, Trajectory t) {
  const float steps = (walker.stop - folded(walker.clock).high) * total_bound(t) * (float)TICK;
  return !tables_of(t).steps_read_slots && steps * SLOTS_PER_STEP > (float)(i32)tables_of(t).species;
}

INLINE void catch_up_together(Trajectory t, bool is_due) {
  __syncwarp();
  ROLLED for (u32 lanes = __ballot_sync(WARP, is_due); lanes; lanes &= lanes - 1)
    catch_up(slots_of_lane(t, __ffs(lanes) - 1), threadIdx.x % 32, 32);
  __syncwarp();
  if (is_due) head_of(t).slots_lag = false;
}

INLINE void run_a_while(Trajectory t, const Slice& slice) {
  const bool is_running = running(t), is_walking = can_walk(t);
  bool is_going = is_walking;
  Walker walker = walker_of(head_of(t));
  const bool lags = LIES_APART && is_walking && (head_of(t).slots_lag |= pays_to_lag(walker, t));
  ROLLED for (i32 steps = 1, lost = 0; lost < PATIENCE && __any_sync(WARP, is_going); ++steps) {
    ordinary_step(walker, t, is_going, lags);
    lost += __popc(__ballot_sync(WARP, is_running && !is_going));
    if (steps % STEPS_BETWEEN_LOOKS == 0 && __any_sync(WARP, is_over(slice))) break;
  }
  if (LIES_APART) catch_up_together(t, lags && (!is_going || head_of(t).events + walker.events > launch_of(t).max_events));
  if (is_walking) store(walker, t);
  ROLLED for (int step = 0; step < (HAS_WINDOWS ? 4 : 1); ++step) {
    if (running(t) && !is_going) careful_step(t);
    __syncwarp();
  }
}
