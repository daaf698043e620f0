// Runs a chunk on one CPU core for a slice of time.
#pragma once
#include "runtime/devices/cpu_places.h"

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

#ifdef DIRECT_METHOD
#include "methods/direct/vector.h"
#else
constexpr int PLACES = 1;

// A step takes from 50 nanoseconds to milliseconds, where each is a switch in a large network. So
// the steps between two looks at the time double only while they are quick.
struct Runner {
  i32 steps = 1;

  void work_a_while(const Context& context) {
    const Trajectory t = trajectory_at(context, 0);
    const double began = monotonic_seconds();
    for (i32 work = steps * CAREFUL_WORK; work > 0 && fill(t, work);) take_careful_steps(t, steps, work);
    steps = monotonic_seconds() - began < 1e-4 ? lesser(2 * steps, 256) : 1;
  }

  void rest(const Context&) {}
};
#endif

EXPORT int places() { return PLACES; }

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
