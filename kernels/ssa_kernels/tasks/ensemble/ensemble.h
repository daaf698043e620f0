// The task of an ensemble: start from a request's values, follow its schedules, and write each
// sample, and at last the final state, as rows of `results` with a column for each trajectory.
#pragma once
#include "runtime/trajectory/state.h"

struct Task : State, Outputs {
  double start_time;
  Array<double> times;
  Array<double> values;
  Array<i32> first_input;  // for each scenario, or for all
  Array<Input> inputs;
};

constexpr double LARGEST_OUTPUT = 0x1p128;  // the range of the exact sums in reduce.h

INLINE void begin_task(Trajectory t) {
  const Task& task = task_of(t);
  head_of(t).random = seeded(launch_of(t).seed, launch_of(t).first_index + offset_of(t));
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

INLINE bool sees_reactions() { return false; }
INLINE void see_reaction(Trajectory, i32) {}
