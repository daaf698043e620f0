// The task of an ensemble: start from a request's values, follow its schedules, and write each
// sample, and at last the final state, as rows of `results` with a column for each trajectory.
// With LOGS_REACTIONS, the time and the channel of each reaction follow in two more rows.
#pragma once
#include "runtime/trajectory/state.h"

#ifndef LOGS_REACTIONS
#define LOGS_REACTIONS false
#endif

struct Task : State, Outputs {
  double start_time;
  i64 are_independent, first_scenario;  // then a scenario's number goes into its random numbers
  Array<double> times;
  Array<double> values;
  Array<i32> first_input;  // for each scenario, or for all
  Array<Input> inputs;
};

constexpr double LARGEST_OUTPUT = 0x1p128;  // the range of the exact sums in reduce.h

INLINE void begin_task(Trajectory t) {
  const Task& task = task_of(t);
  const u64 index = launch_of(t).first_index + offset_of(t);
  const u32 word = task.are_independent ? (u32)(task.first_scenario + scenario_of(t)) : 0;
  head_of(t).random = philox({(u32)index, (u32)(index >> 32), word, 0}, launch_of(t).seed);
  head_of(t).origin = task.start_time;
  head_of(t).next_sample = at(task.times, 0);
  head_of(t).input = at(task.first_input, task.first_input.size > 1 ? scenario_of(t) : 0);
}

INLINE bool resumes(Trajectory t) { return task_of(t).start_time != 0.0; }

INLINE double given_value(Trajectory t, i32 variable) {
  if (!task_of(t).sources.size) return not_a_number();  // spares the divisions
  return saved_value(task_of(t), task_of(t).values.data, variable, scenario_of(t), offset_of(t));
}

INLINE double next_input_time(Trajectory t) { return at(task_of(t).inputs, head_of(t).input).time; }
INLINE i32 apply_next_input(Trajectory t) { return apply_input(t, at(task_of(t).inputs, head_of(t).input++)); }

INLINE void record_sample(Trajectory t) {
  const Task& task = task_of(t);
  Head& head = head_of(t);
  const i64 stride = launch_of(t).result_stride;
  double* sample = launch_of(t).results + head.sample * task.outputs.size * stride + head.item;
  ROLLED for (i64 i = 0; i < task.outputs.size; ++i, sample += stride) {
    const double value = output(t, task, i);
    if (!(magnitude(value) < LARGEST_OUTPUT)) return fail(t, BAD_OUTPUT, i, head.next_sample, value);
    *sample = value + 0.0;  // no negative zero
  }
  if (++head.sample < task.times.size) {
    head.next_sample = at(task.times, head.sample);
    return;
  }
  save_state(t, task, task.times.size * task.outputs.size);
  finish(t);
}

INLINE const Array<double>& sample_times(Trajectory t) { return task_of(t).times; }

INLINE double share_done(Trajectory t) {
  return (last_reaction_time(t) - task_of(t).start_time) / (end_time(t) - task_of(t).start_time);
}

INLINE bool sees_reactions() { return LOGS_REACTIONS; }

// There are rows for max_events of them, and one more has failed the trajectory before this.
INLINE void see_reaction(Trajectory t, i32 channel) {
  const Task& task = task_of(t);
  const i64 row = task.times.size * task.outputs.size + task.saved_slots.size + 2 * (head_of(t).events - 1);
  result(t, row) = last_reaction_time(t);
  result(t, row + 1) = channel;
}
