// A trajectory in a lane: a vector's on a CPU, or a thread on a GPU.
#pragma once
#include "methods/leap/leap.h"
#include "runtime/trajectory/in_lane.h"

namespace leap {

// What a step changes.
struct Course {
  Real high[SPECIES], low[SPECIES];
  Random<Word> random;
  Clock<Real> clock;  // always folded
  Draws<Real, Word> draws;
  Real misses;
};

struct Lanes {
  Course course;
  Real constants[CONSTANTS + 1];  // one spare, since an array cannot be empty
  Clock<Real> stop, barrier;      // the next sample or switch, and the next switch
  Real steps_left, next_burst;
  Word events;  // since it was loaded. A leap is one
};

// The counts in float32, and what that leaves out of them.
struct Counts {
  Real rounded[SPECIES], rest[SPECIES];
};

INLINE Counts counts_of(const Course& course) {
  Counts counts;
  UNROLL for (int i = 0; i < SPECIES; ++i) {
    counts.rounded[i] = course.high[i] + course.low[i];
    counts.rest[i] = course.low[i] - (counts.rounded[i] - course.high[i]);
  }
  return counts;
}

// Adds `by * firings` with no rounding, by Knuth's two-sum.
INLINE void add_exactly(Real& high, Real& low, float by, Real firings) {
  const Real change = by * firings, sum = high + change, added = sum - high;
  Real lost = low + ((high - (sum - added)) + (change - added));
  if (by * by != 1.0f) lost += fused(real(by), firings, -change);
  high = sum + lost;
  low = lost - (high - sum);
}

template <class T>
INLINE void take(Mask is_moved, T& old, T fresh) { old = is_moved ? fresh : old; }

INLINE void keep_where(Mask is_moved, Course& course, const Course& moved) {
  UNROLL for (int i = 0; i < SPECIES; ++i) take(is_moved, course.high[i], moved.high[i]), take(is_moved, course.low[i], moved.low[i]);
  take(is_moved, course.random.a, moved.random.a);
  take(is_moved, course.random.b, moved.random.b);
  take(is_moved, course.random.c, moved.random.c);
  take(is_moved, course.random.counter, moved.random.counter);
  take(is_moved, course.clock.high, moved.clock.high);
  take(is_moved, course.clock.low, moved.clock.low);
  take(is_moved, course.draws.wait, moved.draws.wait);
  take(is_moved, course.draws.phase, moved.draws.phase);
  take(is_moved, course.draws.pick, moved.draws.pick);
  if (THINS) take(is_moved, course.misses, moved.misses);
}

// As `earlier`, for lanes.
INLINE Mask is_before(Clock<Real> a, Clock<Real> b) { return (a.high < b.high) | ((a.high == b.high) & (a.low < b.low)); }
INLINE Real time_between(Clock<Real> first, Clock<Real> last) { return ((last.high - first.high) + (last.low - first.low)) * (float)TICK; }
INLINE Real time_since_switch(Clock<Real> clock) { return clock.high * (float)TICK; }

INLINE void load_stop(Lanes& lanes, int lane, Trajectory t) {
  IN_LANE(lanes.stop.high) = head_of(t).stop.high;
  IN_LANE(lanes.stop.low) = head_of(t).stop.low;
}

INLINE void load_lane(Lanes& lanes, int lane, Trajectory t) {
  const Head& head = head_of(t);
  Course& course = lanes.course;
  UNROLL for (int i = 0; i < SPECIES; ++i) {
    const float high = (float)slot(t, i);
    IN_LANE(course.high[i]) = high;
    IN_LANE(course.low[i]) = high < 0x1p24f ? 0.0f : (float)(slot(t, i) - high);
  }
  UNROLL for (int i = 0; i < CONSTANTS; ++i) IN_LANE(lanes.constants[i]) = narrow_slot(t, tables_of(t).first_narrowed_slot + i);
  load_course(course, lane, head);
  if (THINS) IN_LANE(course.misses) = (float)window(t, MISSES);
  const Clock<float> barrier = clock_after(head.next_switch - head.origin);
  IN_LANE(lanes.barrier.high) = barrier.high;
  IN_LANE(lanes.barrier.low) = barrier.low;
  IN_LANE(lanes.steps_left) = burst_slot(t, STEPS_LEFT);
  IN_LANE(lanes.next_burst) = burst_slot(t, NEXT_BURST);
  IN_LANE(lanes.events) = 0;
  load_stop(lanes, lane, t);
}

// Enough for a sample, with the counts that it is to see.
INLINE void store_counts(Lanes& lanes, const Real* high, const Real* low, int lane, Trajectory t) {
  UNROLL for (int i = 0; i < SPECIES; ++i) slot(t, i) = (double)IN_LANE(high[i]) + IN_LANE(low[i]);
  head_of(t).clock = {IN_LANE(lanes.course.clock.high), IN_LANE(lanes.course.clock.low)};
  count_events(t, IN_LANE(lanes.events));
  IN_LANE(lanes.events) = 0;
}

INLINE void store_lane(Lanes& lanes, int lane, Trajectory t) {
  Head& head = head_of(t);
  const Course& course = lanes.course;
  store_course(course, lane, head);
  if (THINS) window(t, MISSES) = IN_LANE(course.misses);
  burst_slot(t, STEPS_LEFT) = IN_LANE(lanes.steps_left);
  burst_slot(t, NEXT_BURST) = IN_LANE(lanes.next_burst);
  store_counts(lanes, course.high, course.low, lane, t);
}

}  // namespace leap
