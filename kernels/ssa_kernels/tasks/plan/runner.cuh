// The direct method's runner on a GPU, with sprints wherever they pay.
#pragma once

namespace direct {
#include "methods/direct/warp.cuh"
}
using direct::BLOCKS;

#include "tasks/plan/sprint.h"

constexpr i32 SPRINT_LEGS = 128;

// Called by every thread of a warp. False if the method has to take the next steps.
OUTLINE bool sprint(Trajectory t) {
  Tile tile = {};
  if (any_lane(!enter_lane(tile, 0, t)) || !is_worth_a_sprint(tile, task_of(t).period)) return false;
  const float margin = leeway(task_of(t));
  const auto trajectory_of = [t](int) { return t; };
  bool is_plain = true;
  ROLLED for (i32 leg = 0; leg < SPRINT_LEGS && is_plain && any_lane(tile.is_live); ++leg) {
    begin_leg(tile, set_stops(tile, stop_at(tile, tile.next_switch)) + margin);
    Proposal proposal;
    ROLLED while (proposal = propose(tile.state, tile.constants), !consider(tile, proposal)) commit(tile.state, proposal);
    meet_lanes();
    tile.next = proposal.next;
    tile.doubt = proposal.doubt;
    is_plain = take_stops(tile, end_leg(tile, trajectory_of), trajectory_of);
  }
  leave_lane(tile, 0, t);
  return is_plain;
}

INLINE void run_a_while(Trajectory t, const Slice& slice) {
  if (!may_sprint(t) || !sprint(t)) direct::run_a_while(t, slice);
}
