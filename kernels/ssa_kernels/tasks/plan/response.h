// A linear model of how the mean signal answers the levers, fitted to probes, and its best plan.
#pragma once
#include "tasks/plan/candidates.h"

// For each cell, over its probes that did not fail: the mean signal at each period, then the mean plan.
EXPORT void average_probes(const Space* space, const double* results, i64 stride, const double* probes,
                           i64 cell_stride, i64 cells, i64 count, double* means) {
  const i64 horizon = space->horizon, size = plan_size(*space);
  FOR_EACH(index, cells * (horizon + size)) {
    const i64 cell = index / (horizon + size), place = index % (horizon + size);
    const double* costs = results + cell * count;
    double sum = 0.0, used = 0.0;
    for (i64 i = 0; i < count; ++i) {
      if (costs[i] == infinity()) continue;
      sum += place < horizon ? costs[(1 + place) * stride + i] : probes[cell * cell_stride + i * size + place - horizon];
      used += 1.0;
    }
    means[index] = sum / used;
  }
}

// For each cell, lever and lag: the sums whose ratio is the signal's response to a change of the
// lever that many periods earlier.
EXPORT void correlate_probes(const Space* space, const double* results, i64 stride, const double* probes,
                             i64 cell_stride, i64 cells, i64 count, const double* means, double* sums) {
  const i64 horizon = space->horizon, size = plan_size(*space);
  FOR_EACH(index, cells * size) {
    const i64 cell = index / size, lever = index % size / horizon, lag = index % horizon;
    if (lag < at(space->levers, lever).first_lag) continue;
    const double* costs = results + cell * count;
    const double* mean_signals = means + cell * (horizon + size) + lag;
    const double* mean_values = means + cell * (horizon + size) + (1 + lever) * horizon;
    double products = 0.0, squares = 0.0;
    for (i64 i = 0; i < count; ++i) {
      if (costs[i] == infinity()) continue;
      const double* values = probes + cell * cell_stride + i * size + lever * horizon;
      for (i64 period = 0; period + lag < horizon; ++period) {
        const double change = values[period] - mean_values[period];
        products += change * (costs[(1 + period + lag) * stride + i] - mean_signals[period]);
        squares += change * change;
      }
    }
    sums[2 * index] = products;
    sums[2 * index + 1] = squares;
  }
}

struct LinearModel {
  const Space& space;
  const double *responses, *weights, *previous;
  double *misses, *plan;
  double cost;
};

INLINE void set_value(LinearModel& model, i64 lever, i64 period, double value) {
  const i64 horizon = model.space.horizon;
  const double change = value - model.plan[lever * horizon + period];
  if (change == 0.0) return;
  model.plan[lever * horizon + period] = value;
  for (i64 k = period; k < horizon; ++k) model.misses[k] += change * model.responses[lever * horizon + k - period];
}

INLINE double linear_cost(const LinearModel& model) {
  const Space& space = model.space;
  double cost = 0.0;
  for (i64 k = 0; k < space.horizon; ++k) cost += model.weights[k] * model.misses[k] * model.misses[k];
  for (i64 i = 0; i < space.levers.size; ++i) {
    const Lever& lever = at(space.levers, i);
    if (lever.dose_penalty || lever.switch_penalty)
      cost += penalty_of(lever, model.plan + i * space.horizon, model.previous[i]);
  }
  return cost;
}

struct Edit {
  i64 lever, period;
  double value;
};

// Makes two edits, which may be the same, if together they lower the cost.
INLINE bool try_edits(LinearModel& model, Edit a, Edit b) {
  const double old_a = model.plan[a.lever * model.space.horizon + a.period];
  const double old_b = model.plan[b.lever * model.space.horizon + b.period];
  if (a.value == old_a) return false;
  set_value(model, a.lever, a.period, a.value);
  set_value(model, b.lever, b.period, b.value);
  const double cost = linear_cost(model);
  if (cost < model.cost * (1.0 - 1e-9)) return model.cost = cost, true;
  set_value(model, a.lever, a.period, old_a);
  set_value(model, b.lever, b.period, old_b);
  return false;
}

// A continuous lever's two options are a step down and a step up.
INLINE i64 option_count(const Lever& lever) { return lever.choices ? lever.choices : 2; }

INLINE Edit option(const LinearModel& model, i64 index, i64 period, i64 which, double step) {
  const Lever& lever = at(model.space.levers, index);
  if (lever.choices) return {index, period, at(model.space.choices, lever.first_choice + which)};
  const double change = (which ? step : -step) * (lever.high - lever.low);
  const double value = model.plan[index * model.space.horizon + period] + change;
  return {index, period, lesser(greater(value, lever.low), lever.high)};
}

// Tries each period alone, traded against the other levers, and swapped with the next few periods.
INLINE bool improve_lever(LinearModel& model, i64 index, double step) {
  const Lever& lever = at(model.space.levers, index);
  const double* values = model.plan + index * model.space.horizon;
  bool improved = !lever.choices;  // a continuous lever goes on with smaller steps
  for (i64 period = 0; period < lever.periods; ++period) {
    for (i64 which = 0; which < option_count(lever); ++which) {
      const Edit edit = option(model, index, period, which, step);
      improved |= try_edits(model, edit, edit);
      for (i64 other = 0; other < index; ++other) {
        const i64 options = option_count(at(model.space.levers, other));
        for (i64 trade = 0; trade < options; trade += (options + 3) / 4)
          improved |= try_edits(model, edit, option(model, other, period, trade, step));
      }
    }
    for (i64 later = period + 1; later < lesser(period + 4, lever.periods); ++later)
      improved |= try_edits(model, {index, period, values[later]}, {index, later, values[period]});
  }
  return improved;
}

// Descends each group's linear model from its plan. `first_misses` are those of `mean_plans`.
EXPORT void improve_plans(const Space* space, i64 groups, const double* plans, const double* mean_plans,
                          const double* responses, const double* weights, const double* previous,
                          const double* first_misses, double* misses, double* improved) {
  const i64 horizon = space->horizon, size = plan_size(*space), levers = space->levers.size;
  FOR_EACH(group, groups) {
    LinearModel model = {*space, responses + group * size, weights + group * horizon,
                         previous + group * levers, misses + group * horizon, improved + group * size};
    for (i64 k = 0; k < horizon; ++k) model.misses[k] = first_misses[group * horizon + k];
    for (i64 i = 0; i < size; ++i) model.plan[i] = mean_plans[group * size + i];
    for (i64 i = 0; i < size; ++i) set_value(model, i / horizon, i % horizon, plans[group * size + i]);
    model.cost = linear_cost(model);
    bool is_improving = true;
    for (double step = 0.25; step > 0.004 && is_improving; step *= 0.75) {
      is_improving = false;
      for (i64 lever = 0; lever < levers; ++lever) is_improving |= improve_lever(model, lever, step);
    }
    fill_tails(*space, model.plan);
  }
}
