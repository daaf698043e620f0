// The task of an ensemble: start from a request's values, follow its schedules, and write each
// sample, and at last the final state, as rows of `results` with a column for each trajectory.
#pragma once
#include "runtime/trajectory/timeline.h"

// Where a variable's given values are in `values`; `first` is negative if it has none.
struct Source {
  i32 first, scenario_stride, trajectory_stride;
};

struct Task {
  double start_time;
  Array<double> times;
  Array<Source> sources;
  Array<double> values;
  Array<i32> first_input;  // for each scenario, or for all
  Array<Input> inputs;
  Array<Routine> outputs;
  Array<Instruction> code;
  Array<double> literals;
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
  const Task& task = task_of(t);
  if (!task.sources.size || at(task.sources, variable).first < 0) return not_a_number();
  const Source source = at(task.sources, variable);
  return at(task.values, source.first + scenario_of(t) * source.scenario_stride +
                             offset_of(t) * source.trajectory_stride);
}

INLINE double next_input_time(Trajectory t) { return at(task_of(t).inputs, head_of(t).input).time; }

INLINE i32 apply_next_input(Trajectory t) {
  const Input input = at(task_of(t).inputs, head_of(t).input++);
  slot(t, (i32)input.variable) = input.value;
  return (i32)input.variable;
}

INLINE void record_sample(Trajectory t) {
  const Task& task = task_of(t);
  Head& head = head_of(t);
  const i64 stride = launch_of(t).result_stride;
  double* result = launch_of(t).results + head.sample * task.outputs.size * stride + head.item;
  ROLLED for (i64 i = 0; i < task.outputs.size; ++i, result += stride) {
    const double value = evaluate(t, task.code, task.literals, at(task.outputs, i), head.next_sample);
    if (!(magnitude(value) < LARGEST_OUTPUT)) return fail(t, BAD_OUTPUT, i, head.next_sample, value);
    *result = value + 0.0;  // no negative zero
  }
  if (++head.sample < task.times.size) {
    head.next_sample = at(task.times, head.sample);
    return;
  }
  ROLLED for (i64 i = 0; i < model_of(t).state_slots.size; ++i, result += stride)
    *result = slot(t, at(model_of(t).state_slots, i));
  head.status = FINISHED;
}

INLINE double share_done(Trajectory t) {
  const Task& task = task_of(t);
  return (last_reaction_time(t) - task.start_time) /
         (at(task.times, task.times.size - 1) - task.start_time);
}
