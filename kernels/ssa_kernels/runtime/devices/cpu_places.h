// On a CPU each place holds one trajectory, and takes the chunk's next one as soon as that finishes.
#pragma once
#include "runtime/trajectory/timeline.h"

// Work is counted in hot steps, to look at the time about every 30 microseconds.
constexpr i32 WORK_BETWEEN_LOOKS = 2048, CAREFUL_WORK = 16;

INLINE void retire(Trajectory t) {
  launch_of(t).tally->events += head_of(t).events;
  launch_of(t).tally->finished += 1;
}

// Leaves a running trajectory in the place, unless the chunk or the work allowed is used up.
INLINE bool fill(Trajectory t, i32& work) {
  const Launch& launch = launch_of(t);
  while (!running(t) && (i64)launch.tally->started < launch.items && work > 0 && !is_lost(launch)) {
    start(t, (i32)launch.tally->started++);
    work -= 1 + launch.slot_count / 8;
    if (!running(t)) retire(t);
  }
  return running(t);
}

INLINE void take_careful_steps(Trajectory t, i32 steps, i32& work) {
  for (; steps > 0 && running(t); --steps, work -= CAREFUL_WORK) careful_step(t);
  if (!running(t)) retire(t);
}
