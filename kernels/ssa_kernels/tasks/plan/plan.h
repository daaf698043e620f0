// The task that follows a plan over the horizon, and writes its cost and, if asked, the tracked
// signals at each period. A scenario is one of a cell's entrants: a candidate for the varied levers.
#pragma once
#include "tasks/particles.h"
#include "tasks/plan/plans.h"

struct Move {
  double time;
  i32 lever, period;
};

struct Task : Particles {
  Array<Lever> levers;
  Array<Move> moves;
  Array<i32> tracked;
  Array<double> factors;     // [signal][species, and then 1], if all are such sums
  const double* incumbents;  // each cell's plan, for the other levers
  const double* previous;    // each cell's levers before the plan
  const Wish* wishes;        // [cell][signal][period]
  const i64* entrants;       // [group][width], or null for all candidates
  const i64* group_of;
  const double* candidates;
  i64 entrants_per_cell, width, cell_stride, candidate_stride, value_stride;
  i64 draws;  // over which a cell's particles are spread: an entrant's, or one for each entrant
  i64 keeps_signals, has_penalties;
  i64 is_pooled;  // the cost of the signals is left to `pool_costs`
  u64 touched;    // for a sprint: a bit for each of the hot loop's constants that an input can change
  double band, nudge, period;
};

constexpr int CANDIDATE = 2, NEXT_MOVE = 3, COST = 4, DUE_MOVES = 5;  // spare slots

INLINE double& cost_so_far(Trajectory t) { return slot(t, task_of(t).first_spare_slot + COST); }

// Returns a function of the period.
INLINE auto planned_values(Trajectory t, i32 lever) {
  const Task& task = task_of(t);
  const i32 place = (i32)at(task.levers, lever).place, stride = place >= 0 ? (i32)task.value_stride : 1;
  const double* values = place >= 0 ? task.candidates + spare(t, CANDIDATE) + place * (i32)task.times.size * stride
                                    : task.incumbents + (spare(t, CELL) * task.levers.size + lever) * task.times.size;
  return [values, stride](i32 period) { return in_global_memory(values)[period * stride]; };
}

// Where that scenario's values begin among the candidates.
INLINE i64 candidate_in(const Task& task, i32 scenario) {
  const i32 cell = scenario / (i32)task.entrants_per_cell, place = scenario % (i32)task.entrants_per_cell;
  const i64 entrant = task.entrants ? task.entrants[task.group_of[cell] * task.width + place] : place;
  return cell * task.cell_stride + entrant * task.candidate_stride;
}

INLINE void begin_task(Trajectory t) {
  const Task& task = task_of(t);
  const i32 scenario = (i32)scenario_of(t), each = (i32)task.entrants_per_cell;
  const i64 cell = scenario / each, draw = task.draws > launch_of(t).items_per_scenario ? scenario % each : offset_of(t);
  spare(t, CANDIDATE) = candidate_in(task, scenario);
  spare(t, NEXT_MOVE) = spare(t, DUE_MOVES) = 0;
  cost_so_far(t) = 0.0;
  // Evenly through the cloud, from a place that differs between stages.
  begin_particle(t, cell, ((u32)(draw * task.particles) / (u32)task.draws + (u32)task.stage * 7) % (u32)task.particles, draw);
}

INLINE double given_value(Trajectory t, i32 variable) { return particle_value(t, variable); }

// These take what they need of the head as arguments, since a sprint keeps that elsewhere.
INLINE double next_change_time(Trajectory t, i32 next_input) {
  const Task& task = task_of(t);
  return lesser(at(task.inputs, next_input).time, at(task.moves, spare(t, NEXT_MOVE)).time);
}

// A move that changes nothing is not worth a switch. This has a bit for each of up to 32 later
// moves, from the highest on, that is: those that change a value, and the last.
OUTLINE u32 changes_after(Trajectory t, i32 move) {
  const Task& task = task_of(t);
  const i32 count = lesser((i32)task.moves.size - 1 - move, 32);
  u32 changes = 1u << (32 - count);
  ROLLED for (i32 lever = 0; lever < (i32)task.levers.size; ++lever) {
    const auto value_in = planned_values(t, lever);
    for (i32 i = 1; i < count; ++i) {
      const Move& later = at(task.moves, move + i);
      const bool is_change = !later.period | (bits_of(value_in(later.period)) != bits_of(value_in(greater(later.period - 1, 0))));
      changes |= (u32)((later.lever == lever) & (is_change | has_events(t))) << (32 - i);
    }
  }
  return changes;
}

// `changes` has a bit for each move from `first` on.
INLINE void skip_to_change(Trajectory t, i32 first, u32 changes) {
  const u32 skipped = leading_zeros(changes);
  spare(t, DUE_MOVES) = changes << skipped << 1;
  spare(t, NEXT_MOVE) = first + skipped;
}

// As if it had made its own way through the moves before that one.
INLINE void resume_moves(Trajectory t, i32 move) {
  if (move) skip_to_change(t, move, changes_after(t, (move - 1) / 32 * 32) << (move - 1) % 32);
  else spare(t, NEXT_MOVE) = spare(t, DUE_MOVES) = 0;
}

INLINE i32 apply_next_change(Trajectory t, i32& next_input) {
  const Task& task = task_of(t);
  const Move& move = at(task.moves, spare(t, NEXT_MOVE));
  if (at(task.inputs, next_input).time <= move.time) return apply_input(t, at(task.inputs, next_input++));
  skip_to_change(t, spare(t, NEXT_MOVE) + 1, spare(t, DUE_MOVES) ? spare(t, DUE_MOVES) : changes_after(t, spare(t, NEXT_MOVE)));
  return apply_input(t, {move.time, planned_values(t, move.lever)(move.period), at(task.levers, move.lever).slot});
}

INLINE i32 first_wish(Trajectory t) { return (i32)spare(t, CELL) * (i32)task_of(t).tracked.size * (i32)task_of(t).times.size; }

INLINE double interpreted_signal(Trajectory t, i32 signal, i32 sample) {
  const Task& task = task_of(t);
  return evaluate(t, task.code, task.literals, at(task.outputs, at(task.tracked, signal)), at(task.times, sample));
}

// For one trajectory, or for a tile's lanes.
template <int SPECIES, class Spread, class Count>
INLINE auto sum_signal(const Task& task, i32 signal, Spread spread, Count count) {
  const double* factors = &at(task.factors, signal * (SPECIES + 1));
  auto sum = spread(factors[SPECIES]);
  UNROLL for (int i = 0; i < SPECIES; ++i)
    if (bits_of(factors[i])) sum = sum + spread(factors[i]) * count(i);
  return sum;
}

// A pooled signal adds nothing, unless it is no number.
INLINE double added_cost(const Task& task, Wish wish, double value) {
  if (task.is_pooled) return value == value ? 0.0 : value;
  return wish.weight * cost_of(value - wish.target, task.band, task.nudge);
}

INLINE double next_input_time(Trajectory t) { return next_change_time(t, head_of(t).input); }
INLINE i32 apply_next_input(Trajectory t) { return apply_next_change(t, head_of(t).input); }

OUTLINE void finish_plan(Trajectory t) {
  const Task& task = task_of(t);
  double cost = cost_so_far(t);
  ROLLED for (i64 i = 0; task.has_penalties && i < task.levers.size; ++i) {
    const double previous = task.previous[spare(t, CELL) * task.levers.size + i];
    cost += penalty_of(at(task.levers, i), planned_values(t, i), previous);
  }
  if (cost == cost) result(t, 0) = cost;
  finish(t);
}

INLINE void record_sample(Trajectory t) {
  const Task& task = task_of(t);
  Head& head = head_of(t);
  ROLLED for (i32 signal = 0; signal < (i32)task.tracked.size; ++signal) {
    double value = task.factors.size ? 0.0 : interpreted_signal(t, signal, head.sample);
#ifdef HAS_HOT_LOOP
    if (task.factors.size) value = sum_signal<SPECIES>(task, signal, [](double x) { return x; }, [t](int i) { return slot(t, i); });
#endif
    const i32 output = signal * (i32)task.times.size + head.sample;
    if (task.keeps_signals) result(t, 1 + output) = value;
    cost_so_far(t) += added_cost(task, in_global_memory(task.wishes)[first_wish(t) + output], value);
  }
  if (++head.sample == task.times.size) return finish_plan(t);
  head.next_sample = at(task.times, head.sample);
}

#ifdef HAS_HOT_LOOP
#undef CPU_RUNNER
#undef GPU_RUNNER
#define CPU_RUNNER "tasks/plan/runner.h"
#define GPU_RUNNER "tasks/plan/runner.cuh"
#endif
