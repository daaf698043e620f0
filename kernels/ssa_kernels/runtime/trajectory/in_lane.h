// Moves one trajectory between its head and its lane: a vector's on a CPU, or a thread on a GPU.
#pragma once
#include "runtime/trajectory/trajectory.h"

#ifdef __CUDACC__
#define IN_LANE(value) (value)
#else
#define IN_LANE(value) (value)[lane]
#endif

// A course is whatever has the lanes' generator, clock and draws.
template <class Course>
INLINE void load_course(Course& course, int lane, const Head& head) {
  IN_LANE(course.random.a) = head.random.a;
  IN_LANE(course.random.b) = head.random.b;
  IN_LANE(course.random.c) = head.random.c;
  IN_LANE(course.random.counter) = head.random.counter;
  IN_LANE(course.clock.high) = head.clock.high;
  IN_LANE(course.clock.low) = head.clock.low;
  IN_LANE(course.draws.wait) = head.draws.wait;
  IN_LANE(course.draws.phase) = head.draws.phase;
  IN_LANE(course.draws.pick) = head.draws.pick;
}

template <class Course>
INLINE void store_course(const Course& course, int lane, Head& head) {
  head.random = {IN_LANE(course.random.a), IN_LANE(course.random.b), IN_LANE(course.random.c), IN_LANE(course.random.counter)};
  head.clock = {IN_LANE(course.clock.high), IN_LANE(course.clock.low)};
  head.draws = {IN_LANE(course.draws.wait), IN_LANE(course.draws.phase), IN_LANE(course.draws.pick)};
}
