// Runs a chunk on one CPU core for a slice of time. Each place holds one trajectory, and takes the
// chunk's next one as soon as that finishes. The method's CPU_RUNNER defines PLACES and `Runner`.
#pragma once
#include "runtime/trajectory/timeline.h"

struct Timespec {
  long seconds, nanoseconds;
};
extern "C" int clock_gettime(int, Timespec*);

INLINE double monotonic_seconds() {
  Timespec now;
#ifdef __APPLE__
  clock_gettime(6, &now);
#else
  clock_gettime(1, &now);
#endif
  return now.seconds + 1e-9 * now.nanoseconds;
}

// Work is counted in hot steps, to look at the time about every 30 microseconds.
constexpr i32 WORK_BETWEEN_LOOKS = 2048, CAREFUL_WORK = 16;

// A switch may renew every slot, and a window runs the model's code several times.
INLINE i32 switch_work(const Context& context) {
  const Model& model = *(const Model*)context.tables;
  return 4 + context.launch.slot_count / 64 + (HAS_WINDOWS ? model.code.size * (1 + 8 * model.crossings.size) : 0);
}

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

#include CPU_RUNNER

#ifndef WAITING_PLACES  // after the others, for trajectories that the runner has made ready
#define WAITING_PLACES 0
#endif

EXPORT int places() { return PLACES + WAITING_PLACES; }

#ifdef TASK_DRIVER
#include TASK_DRIVER
#else
EXPORT void advance(const Context& context, double seconds, i32 fresh) {
  const double deadline = monotonic_seconds() + seconds;
  Tally& tally = *context.launch.tally;
  if (fresh) tally = Tally{};
  for (int place = 0; place < PLACES; ++place) {
    Head& head = context.launch.heads[place];
    if (fresh) head.status = FINISHED;
    if (head.status == RUNNING) tally.events -= head.events;  // counted again below, or on retiring
  }
  Runner runner;
  do runner.work_a_while(context);
  while ((i64)tally.finished < context.launch.items && !is_lost(context.launch) && monotonic_seconds() < deadline);
  runner.rest(context);

  tally.progress = 0;
  for (int place = 0; place < PLACES; ++place) {
    const Trajectory t = trajectory_at(context, place);
    if (!running(t)) continue;
    tally.events += head_of(t).events;
    tally.progress += (u64)(share_done(t) * PROGRESS_UNIT);
  }
}
#endif
