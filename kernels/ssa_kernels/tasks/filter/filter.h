// The task of a bootstrap particle filter (Gordon, Salmond and Smith 1993), for one frame.
#pragma once
#include "tasks/filter/weighing.h"

struct Task : Weighing {};

OUTLINE void weigh_particle(Trajectory t) {
  write_particle(t);
  finish_with(t, fit_readings(t));
}

INLINE void record_sample(Trajectory t) { weigh_particle(t); }
