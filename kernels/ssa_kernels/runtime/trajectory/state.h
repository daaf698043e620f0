// What a trajectory can go on from: the values of some variables, as `state.py` lists them. A
// continuation's states, a cell's particles and a snapshot's are all saved and given back by this.
#pragma once
#include "runtime/trajectory/timeline.h"

// Where a variable's given values are; `first` is negative if it has none.
struct Source {
  i32 first, scenario_stride, trajectory_stride;
};

struct State {
  Array<i32> saved_slots;
  Array<Source> sources;  // for each variable, or empty
};

// Returns the next row of the results.
INLINE i64 save_state(Trajectory t, const State& state, i64 row) {
  ROLLED for (i64 i = 0; i < state.saved_slots.size; ++i) result(t, row++) = slot(t, at(state.saved_slots, i));
  return row;
}

INLINE double saved_value(const State& state, const double* values, i32 variable, i64 scenario, i64 trajectory) {
  if (!state.sources.size || at(state.sources, variable).first < 0) return not_a_number();
  const Source source = at(state.sources, variable);
  return in_global_memory(values)[source.first + scenario * source.scenario_stride + trajectory * source.trajectory_stride];
}
