// The grouped method on one CPU core.
#pragma once
#include "methods/grouped/party.h"

// Trajectories are quicker one after another if they are fewer, or take fewer steps between careful ones.
constexpr int FEWEST_TOGETHER = 6, SHORTEST_WALK = 6;
constexpr int PLACES = HAS_WINDOWS || LANES < FEWEST_TOGETHER ? 1 : LANES;

// Returns how many of the steps are left when a careful one is needed.
OUTLINE i32 walk_alone(Trajectory t, i32 steps) {
  const Tables& model = tables_of(t);
  Walker walker = walker_of(head_of(t));
  const auto renew = [t](i32 row) { renew_dependents(t, row); };
  bool is_going = true;
  for (i32 channel; is_going && steps > 0 && propose(walker, t, channel, learn_from_miss); --steps) {
    if (channel < 0) continue;
    const i32 end = at(model.first_change, channel + 1);
    for (i32 i = at(model.first_change, channel); i < end && is_going; ++i)
      if (change_count(t, channel, at(model.changes, i), walker.clock, is_going)) renew(at(model.changes, i).slot);
    is_going = is_going && follow_up(walker, t, channel, renew);
  }
  store(walker, t);
  return steps;
}

OUTLINE void work_alone(Trajectory t, i32 work) {
  while (work > 0 && fill(t, work)) {
    const i32 allowed = greater(work / CAREFUL_WORK, 1), left = can_walk(t) ? walk_alone(t, allowed) : allowed;
    work -= (allowed - left) * CAREFUL_WORK;
    take_careful_steps(t, left > 0, work);
  }
}

// Counts `steps` down, but ends early once a quarter of the lanes need a careful step. Returns those that do.
OUTLINE u32 walk_together(const Context& context, u32 lanes, i32& steps) {
  Party party(context, lanes);
  const int too_few = __builtin_popcount(lanes) * 3 / 4;
  do ordinary_step(party);
  while ((steps -= __builtin_popcount(party.lanes)) > 0 && __builtin_popcount(party.lanes) > too_few);
  const u32 stopped = lanes & ~party.lanes;
  party.release(party.lanes);
  return stopped;
}

// Starts and steps trajectories in the place until one can walk, unless the chunk or the work is used up.
INLINE bool make_ready(Trajectory t, i32& work) {
  for (; fill(t, work) && work > 0; take_careful_steps(t, 1, work))
    if (can_walk(t)) return true;
  return false;
}

// For as long as that pays. Returns the lanes that can go on.
INLINE u32 work_together(const Context& context, i32& work) {
  for (u32 lanes = (1u << PLACES) - 1;;) {
    for (const u32 lane : SetLanes{lanes}) lanes &= ~((u32)!make_ready(trajectory_at(context, lane), work) << lane);
    if (work <= 0 || __builtin_popcount(lanes) < FEWEST_TOGETHER) return lanes;
    const i32 allowed = greater(work / CAREFUL_WORK, 1);
    i32 left = allowed;
    const u32 stopped = walk_together(context, lanes, left);
    for (const u32 lane : SetLanes{lanes}) take_careful_steps(trajectory_at(context, lane), work > 0 && stopped >> lane & 1, work);
    work -= (allowed - left) * CAREFUL_WORK;
    if (allowed - left < SHORTEST_WALK * __builtin_popcount(stopped)) return lanes;
  }
}

// A step takes from 20 nanoseconds to milliseconds, where each is a switch in a large network. So
// the steps between two looks at the time double only while they are quick.
struct Runner {
  i32 steps = 1;

  void work_a_while(const Context& context) {
    const double began = monotonic_seconds();
    i32 work = steps * CAREFUL_WORK;
    const u32 lanes = PLACES > 1 ? work_together(context, work) : 1;
    if (lanes) work_alone(trajectory_at(context, __builtin_ctz(lanes)), work);
    steps = monotonic_seconds() - began < 1e-4 ? lesser(2 * steps, 1024) : 1;
  }

  void rest(const Context&) {}
};
