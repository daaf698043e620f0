// The task of an experiment, in which every trajectory starts from a particle of a cell.
//
// Filtering takes each particle to the frame's time, and writes its fit to the readings, its state
// and its signals. Planning follows a plan over the horizon, and writes its cost and, if asked, the
// tracked signal at each period. A trajectory that fails leaves an infinite misfit or cost.
#pragma once
#include "tasks/filter/likelihood.h"
#include "tasks/plan/plans.h"
#include "tasks/filter/priors.h"
#include "runtime/trajectory/timeline.h"

enum Mode { FILTER, SCATTER, PLAN };

struct Cell {
  const double* cloud;  // [column][particle]; null for a new cell
  u64 key;
  double start;
  i64 first_input;
};

struct Move {
  double time, lever, period;
};

struct Task {
  i64 mode, stage, particles;
  Array<double> times;
  Array<Cell> cells;
  Array<Input> inputs;
  Array<i32> column_of;  // for each variable, or -1
  Array<i32> column_slots;
  Array<Routine> outputs;
  Array<Instruction> code;
  Array<double> literals;
  i64 first_spare_slot;
  // Filtering: a scenario is a cell.
  Array<Prior> priors;
  Array<Measure> measures;
  Array<double> readings;
  Array<i32> measured_channels;
  // Planning: a scenario is one of a cell's entrants, each a candidate plan for the varied levers.
  Array<Lever> levers;
  Array<Move> moves;
  Array<double> incumbents;  // each cell's plan, for the other levers
  Array<double> previous;    // each cell's levers before the plan
  Array<double> targets;
  Array<i32> entrants;
  const double* candidates;
  i64 entrants_per_cell, cell_stride, candidate_stride;
  i64 draws;  // over which a cell's particles are spread: an entrant's, or one for each entrant
  i64 tracked, keeps_signals, has_penalties;
  double band;
  double nudge;  // the most that distance adds to a band's cost, to rank plans that all miss it
};
static_assert(sizeof(Task) <= sizeof(Context::task), "the context holds the task");

// What a trajectory keeps besides its head, in spare slots.
enum Spare { CELL, PARTICLE, CANDIDATE, NEXT_MOVE, COST };

INLINE i64& spare(Trajectory t, Spare which) {
  return whole_slot(t, task_of(t).first_spare_slot + which);
}

INLINE double& cost_so_far(Trajectory t) { return slot(t, task_of(t).first_spare_slot + COST); }
INLINE const Cell& cell_of(Trajectory t) { return at(task_of(t).cells, spare(t, CELL)); }

INLINE double& result(Trajectory t, i64 row) {
  return in_global_memory(launch_of(t).results)[row * launch_of(t).result_stride + head_of(t).item];
}

INLINE const double* planned_values(Trajectory t, i64 lever) {
  const Task& task = task_of(t);
  const i64 place = (i64)at(task.levers, lever).place;
  if (place >= 0) return task.candidates + spare(t, CANDIDATE) + place * task.times.size;
  return &at(task.incumbents, (spare(t, CELL) * task.levers.size + lever) * task.times.size);
}

INLINE void begin_task(Trajectory t) {
  const Task& task = task_of(t);
  i64 cell = scenario_of(t), draw = offset_of(t), particle = draw;
  if (task.mode == PLAN) {
    const i32 scenario = (i32)cell, each = (i32)task.entrants_per_cell;
    cell = scenario / each;
    if (task.draws > launch_of(t).items_per_scenario) draw = scenario % each;
    spare(t, CANDIDATE) = cell * task.cell_stride + at(task.entrants, scenario) * task.candidate_stride;
    // Evenly through the cloud, from a place that differs between stages.
    particle = ((u32)(draw * task.particles) / (u32)task.draws + (u32)task.stage * 7) % (u32)task.particles;
  }
  spare(t, CELL) = cell;
  spare(t, PARTICLE) = particle;
  spare(t, NEXT_MOVE) = 0;
  cost_so_far(t) = 0.0;
  result(t, 0) = infinity();
  Head& head = head_of(t);
  head.random = seeded(cell_of(t).key, (u64)task.stage << 32 | draw);
  head.origin = cell_of(t).start;
  head.next_sample = at(task.times, 0);
  head.input = (i32)cell_of(t).first_input;
}

INLINE bool resumes(Trajectory t) { return cell_of(t).cloud || cell_of(t).start != 0.0; }

INLINE double given_value(Trajectory t, i32 variable) {
  const Task& task = task_of(t);
  const i32 column = at(task.column_of, variable);
  if (column < 0) return not_a_number();
  const double* cloud = cell_of(t).cloud;
  if (cloud) return cloud[column * task.particles + spare(t, PARTICLE)];
  return draw_prior(t, at(task.priors, column));
}

INLINE double next_input_time(Trajectory t) {
  const Task& task = task_of(t);
  return lesser(at(task.inputs, head_of(t).input).time, at(task.moves, spare(t, NEXT_MOVE)).time);
}

INLINE Input input_of(Trajectory t, const Move& move) {
  const i64 lever = (i64)move.lever;
  return {move.time, planned_values(t, lever)[(i64)move.period], at(task_of(t).levers, lever).slot};
}

INLINE i32 apply_next_input(Trajectory t) {
  const Task& task = task_of(t);
  i64 move = spare(t, NEXT_MOVE);
  Input input = at(task.inputs, head_of(t).input);
  if (input.time <= at(task.moves, move).time) ++head_of(t).input;
  else input = input_of(t, at(task.moves, move++));
  slot(t, (i32)input.variable) = input.value;
  // A move that changes nothing is not worth a switch.
  if (at(task.inputs, head_of(t).input).time == infinity() && !has_events(t)) {
    ROLLED for (; move + 1 < task.moves.size; ++move) {
      const Input next = input_of(t, at(task.moves, move));
      if (slot(t, (i32)next.variable) != next.value) break;
    }
  }
  spare(t, NEXT_MOVE) = move;
  return (i32)input.variable;
}

INLINE double signal(Trajectory t, i64 output) {
  const Task& task = task_of(t);
  return evaluate(t, task.code, task.literals, at(task.outputs, output), head_of(t).next_sample);
}

OUTLINE Fit fit_readings(Trajectory t) {
  const Task& task = task_of(t);
  Fit total = {0.0, 0.0};
  ROLLED for (i64 i = 0; i < task.measures.size; ++i) {
    const double reading = at(task.readings, spare(t, CELL) * task.measures.size + i);
    if (reading != reading) continue;
    const double value = signal(t, (i64)at(task.measures, i).output);
    if (!(magnitude(value) < infinity())) return {-infinity(), infinity()};
    const Fit fit = fit_reading(at(task.measures, i), value, reading);
    total = {total.log_likelihood + fit.log_likelihood, greater(total.misfit, fit.misfit)};
  }
  return total;
}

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
  ROLLED for (i64 i = 0; i < task.column_slots.size; ++i)
    if (at(task.priors, i).is_count) largest = greater(largest, slot(t, at(task.column_slots, i)));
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

INLINE void write_particle(Trajectory t) {
  const Task& task = task_of(t);
  i64 row = 2;
  ROLLED for (i64 i = 0; i < task.column_slots.size; ++i) result(t, row++) = slot(t, at(task.column_slots, i));
  ROLLED for (i64 i = 0; i < task.outputs.size; ++i) result(t, row++) = signal(t, i);
}

OUTLINE void record_particle(Trajectory t) {
  Fit fit = fit_readings(t);
  write_particle(t);
  if (task_of(t).mode == SCATTER) {
    fit = scatter(t, fit);
    if (fit.misfit <= COLLAPSE) write_particle(t);  // else it stays where it was
    // The walk may have crossed a trigger. Its event counts, unless it undoes the walk.
    if (fit.misfit <= COLLAPSE && has_events(t)) {
      fire_due_events(t);
      if (running(t) && fit_readings(t).misfit <= COLLAPSE) write_particle(t);
    }
  }
  result(t, 0) = fit.misfit;
  result(t, 1) = fit.log_likelihood;
  head_of(t).status = FINISHED;
}

OUTLINE void finish_plan(Trajectory t) {
  const Task& task = task_of(t);
  double cost = cost_so_far(t);
  ROLLED for (i64 i = 0; task.has_penalties && i < task.levers.size; ++i) {
    const double previous = at(task.previous, spare(t, CELL) * task.levers.size + i);
    cost += penalty_of(at(task.levers, i), planned_values(t, i), previous);
  }
  if (cost == cost) result(t, 0) = cost;
  head_of(t).status = FINISHED;
}

INLINE void record_sample(Trajectory t) {
  const Task& task = task_of(t);
  if (task.mode != PLAN) return record_particle(t);
  Head& head = head_of(t);
  const double value = signal(t, task.tracked);
  if (task.keeps_signals) result(t, 1 + head.sample) = value;
  // Each target comes with its weight, which is 0 where nothing is wanted.
  const double* target = &at(task.targets, 2 * (spare(t, CELL) * task.times.size + head.sample));
  const double miss = value - target[0];
  double cost = miss * miss;
  if (task.band > 0.0)
    cost = !(magnitude(miss) <= task.band) + task.nudge * magnitude(miss) / (magnitude(miss) + task.band);
  cost_so_far(t) += target[1] * cost;
  if (++head.sample == task.times.size) return finish_plan(t);
  head.next_sample = at(task.times, head.sample);
}

INLINE double share_done(Trajectory) { return 0.0; }
