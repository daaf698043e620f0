// The task that moves a collapsed cloud to readings that are believed. No time passes in it, so it
// takes no step of any method, and one kernel serves every model.
#pragma once
#include "tasks/filter/weighing.h"

// A cloud has collapsed when even its best particle is five standard deviations off.
constexpr int COLLAPSE = 25;

struct Task : Weighing {
  Array<i32> measured_channels;
};

// Fires a channel that many times, or backwards, if counts stay from 0 to `largest`.
INLINE bool shift(Trajectory t, i32 channel, double times, double largest) {
  const Model& model = model_of(t);
  const i32 first = at(model.first_change, channel), end = at(model.first_change, channel + 1);
  ROLLED for (i32 i = first; i < end; ++i) {
    const double count = slot(t, at(model.changes, i).slot) + times * at(model.changes, i).amount;
    if (count < 0.0 || count > largest) return false;
  }
  ROLLED for (i32 i = first; i < end; ++i)
    slot(t, at(model.changes, i).slot) += times * at(model.changes, i).amount;
  return true;
}

// Walks a particle of a collapsed cloud to the readings. It moves only along the reactions that
// change what is measured, which keeps conserved totals and what the cloud knows about the rest.
OUTLINE Fit scatter(Trajectory t, Fit fit) {
  const Task& task = task_of(t);
  Random<u32>& random = head_of(t).random;
  double largest = 0.0;
  ROLLED for (i64 i = 0; i < task.priors.size; ++i)
    if (at(task.priors, i).is_count) largest = greater(largest, slot(t, i));
  largest = lesser(1e4 + 100.0 * largest, LARGEST_COUNT);  // lest an absurd reading cost for ever
  ROLLED for (int attempt = 0; attempt < 300 && task.measured_channels.size; ++attempt) {
    const i32 channel = at(task.measured_channels, next_below(random, task.measured_channels.size));
    const double size = round_down(pow64(largest, next_uniform(random)));
    const double times = next_word(random) & 1 ? size : -size;
    if (!shift(t, channel, times, largest)) continue;
    const Fit moved = fit_readings(t);
    if (moved.misfit <= fit.misfit - 2.0 * log64(1.0 - next_uniform(random))) fit = moved;
    else shift(t, channel, -times, infinity());
  }
  return {fit.misfit <= COLLAPSE ? 0.0 : -infinity(), fit.misfit};
}

OUTLINE void recover(Trajectory t) {
  write_particle(t);
  const Fit fit = scatter(t, fit_readings(t));
  if (fit.misfit <= COLLAPSE) write_particle(t);  // else it stays where it was
  // The walk may have crossed a trigger. Its event counts, unless it undoes the walk.
  if (fit.misfit <= COLLAPSE && has_events(t)) {
    fire_due_events(t);
    if (running(t) && fit_readings(t).misfit <= COLLAPSE) write_particle(t);
  }
  finish_with(t, fit);
}

INLINE void record_sample(Trajectory t) { recover(t); }

// For each cell and measure: whether no particle's signal comes near the reading, if there is one.
EXPORT void find_unexplained(const double* const* signals, i64 cells, i64 particles, const Measure* measures,
                             i64 count, const double* readings, i64* is_unexplained) {
  FOR_EACH(index, cells * count) {
    const Measure& measure = measures[index % count];
    const double* values = signals[index / count] + measure.output * particles;
    bool is_far = readings[index] == readings[index];
    for (i64 i = 0; i < particles && is_far; ++i)
      is_far = fit_reading(measure, values[i], readings[index]).misfit > COLLAPSE;
    is_unexplained[index] = is_far;
  }
}
