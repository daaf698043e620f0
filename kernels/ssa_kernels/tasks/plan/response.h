// A linear model of how the mean signals answer the levers, fitted to probes, and its best plan.
#pragma once
#include "tasks/plan/candidates.h"
#include "tasks/plan/costs.h"
#include "tasks/plan/race.h"
#include "tasks/teams.h"

// For each cell, over its probes that did not fail: the mean of each output, then of each value of the
// plan, and then the sum of that value's squared changes. The outputs become their changes, or 0.
EXPORT void average_probes(const Space* space, double* results, i64 stride, const double* probes, i64 cell_stride,
                           i64 value_stride, i64 cells, i64 count, double* means) {
  const i64 outputs = output_count(*space), size = plan_size(*space);
  FOR_EACH_TEAM(index, cells * (outputs + size)) {
    const i64 cell = index / (outputs + size), place = index % (outputs + size);
    const double* costs = results + cell * count;
    double* signals = results + cell * count + (1 + place) * stride;
    const double* values = place < outputs ? signals : probes + cell * cell_stride + (place - outputs) * value_stride;
    const auto unless_failed = [costs](i64 i, double value) {  // in integers, which need no branch
      return from_bits(bits_of(value) & -(u64)(bits_of(costs[i]) != bits_of(infinity())));
    };
    const double used = team_sum(count, [&](i64 i) { return unless_failed(i, 1.0); });
    double* mean = means + cell * (outputs + 2 * size) + place;
    const double middle = *mean = team_sum(count, [&](i64 i) { return unless_failed(i, values[i]); }) / used;
    const auto change = [&](i64 i) { return unless_failed(i, values[i] - middle); };
    if (place >= outputs) {
      mean[size] = team_sum(count, [&](i64 i) { return change(i) * change(i); });
    } else {
      EACH_SHARED(i, (i32)count) signals[i] = change(i);
    }
  }
}

// For each cell, signal, lever and lag: the sums whose ratio is the signal's response to a change of the
// lever that many periods earlier.
EXPORT void correlate_probes(const Space* space, const double* results, i64 stride, const double* probes, i64 cell_stride,
                             i64 value_stride, i64 cells, i64 count, const double* means, double* sums) {
  const i64 horizon = space->horizon, outputs = output_count(*space), size = plan_size(*space);
  FOR_EACH_TEAM(index, cells * space->signals * size) {
    const i64 cell = index / size / space->signals, lever = index % size / horizon, lag = index % horizon;
    const double* signals = results + cell * count + (1 + index / size % space->signals * horizon + lag) * stride;
    const double* values = probes + cell * cell_stride + lever * horizon * value_stride;
    const i32 periods = lag < at(space->levers, lever).first_lag ? 0 : horizon - lag;
    TeamSum products;
    double squares = 0.0;
    ROLLED for (i32 period = 0; period < periods; ++period, values += value_stride, signals += stride) {
      add_terms(products, count, [&](i64 i) { return values[i] * signals[i]; });
      squares += means[cell * (outputs + 2 * size) + outputs + size + lever * horizon + period];
    }
    sums[2 * index] = total_of(products);
    sums[2 * index + 1] = squares;
  }
}

// A group's, in memory that lasts through the search.
struct LinearModel {
  const Space space;  // a copy, which no store can change
  double *sums, *responses;  // of all rounds so far, and their ratios
  double *weights, *misses;  // for each output
  double *mean_plan, *previous;
  double* spare;  // room for two levers' values
  const History* histories;
  double* plan;
  double cost;
  i64 repairs;
  bool has_penalties;
};

INLINE LinearModel model_of(const Search& search, double* models, i64 stride, i64 group) {
  LinearModel model = {search, models + group * stride};
  model.responses = model.sums + 2 * search.signals * plan_size(search);
  model.weights = model.responses + search.signals * plan_size(search);
  model.misses = model.weights + output_count(search);
  model.mean_plan = model.misses + output_count(search);
  model.previous = model.mean_plan + plan_size(search);
  model.spare = model.previous + search.levers.size;
  model.histories = histories_of(search, group);
  return model;
}

// For each group, signal, lever and lag. The first indices of a group also serve the shorter arrays.
EXPORT void fit_models(const Search* search, i64 first, i64 count, const double* means, const double* sums, i64 adds,
                       double* models, i64 stride) {
  const i64 outputs = output_count(*search), size = plan_size(*search), lags = search->signals * size;
  FOR_PART(index) {
    const i64 group = index / lags, i = index % lags;
    const LinearModel model = model_of(*search, models, stride, group);
    const Pooled sum = pooled(*search, group, [&](i64 cell) { return Pair{sums[2 * (cell * lags + i)], sums[2 * (cell * lags + i) + 1]}; });
    const double products = model.sums[2 * i] = sum.first + (adds ? model.sums[2 * i] : 0.0);
    const double squares = model.sums[2 * i + 1] = sum.second + (adds ? model.sums[2 * i + 1] : 0.0);
    model.responses[i] = products / (squares > 0.0 ? squares : infinity());
    if (i < size) {
      const i64 lever = at(search->varied, i / search->horizon);
      const Pooled mean = pooled(*search, group, [&](i64 cell) {
        return Pair{means[cell * (outputs + 2 * size) + outputs + i], search->previous[cell * search->all_levers + lever]};
      });
      model.mean_plan[i] = mean.first;
      if (i % search->horizon == 0) model.previous[i / search->horizon] = mean.second;
    }
    if (i >= outputs) continue;
    const Pooled wished = pooled(*search, group, [&](i64 cell) {
      const Wish wish = search->wishes[cell * outputs + i];
      return Pair{wish.weight, wish.weight * (means[cell * (outputs + 2 * size) + i] - wish.target)};
    });
    // Against the penalties, missing by the width of a band counts as leaving it.
    model.weights[i] = wished.first * (search->band ? 0.25 / (search->band * search->band) : 1.0);
    model.misses[i] = wished.first > 0.0 ? wished.second / wished.first : 0.0;
  }
}

INLINE void set_value(LinearModel& model, i64 lever, i64 period, double value) {
  const i64 horizon = model.space.horizon;
  const double change = value - model.plan[lever * horizon + period];
  if (change == 0.0) return;
  model.plan[lever * horizon + period] = value;
  for (i64 signal = 0; signal < model.space.signals; ++signal) {
    const double* response = model.responses + signal * plan_size(model.space) + lever * horizon;
    for (i64 k = period; k < horizon; ++k) model.misses[signal * horizon + k] += change * response[k - period];
  }
}

INLINE double penalties(const LinearModel& model) {
  const Space& space = model.space;
  double cost = 0.0;
  for (i64 i = 0; i < space.levers.size; ++i) {
    const Lever& lever = at(space.levers, i);
    if (lever.dose_penalty || lever.switch_penalty)
      cost += penalty_of(lever, [&](i32 period) { return model.plan[i * space.horizon + period]; }, model.previous[i]);
  }
  return cost;
}

INLINE double linear_cost(const LinearModel& model) {
  double cost = penalties(model);
  SOMEWHAT_UNROLLED for (i64 k = 0; k < output_count(model.space); ++k) cost += model.weights[k] * model.misses[k] * model.misses[k];
  return cost;
}

struct Edit {
  i64 lever, period;
  double value;
};

// What two changes together would add to the cost of the signals. It writes nothing.
INLINE double added_cost(const LinearModel& model, Edit a, double change_a, Edit b, double change_b) {
  const i32 horizon = model.space.horizon, size = plan_size(model.space);
  double sum = 0.0;
  for (i32 signal = 0; signal < model.space.signals; ++signal) {
    const double *weights = model.weights + signal * horizon, *misses = model.misses + signal * horizon;
    const double* of_a = model.responses + signal * size + a.lever * horizon - a.period;
    const double* of_b = model.responses + signal * size + b.lever * horizon - b.period;
    SOMEWHAT_UNROLLED for (i32 k = a.period; k < horizon; ++k) {
      const double later = change_b * of_b[greater(k, (i32)b.period)], shift = fused(change_a, of_a[k], k < b.period ? 0.0 : later);
      sum = fused(weights[k] * shift, fused(2.0, misses[k], shift), sum);
    }
  }
  return sum;
}

// Makes two edits, which may be the same, if together they lower the cost. The second is no earlier.
INLINE bool try_edits(LinearModel& model, Edit a, Edit b) {
  double &at_a = model.plan[a.lever * model.space.horizon + a.period], &at_b = model.plan[b.lever * model.space.horizon + b.period];
  const double old_a = at_a, old_b = at_b;
  if (a.value == old_a) return false;
  double added = added_cost(model, a, a.value - old_a, b, &at_a == &at_b ? 0.0 : b.value - old_b);
  if (model.has_penalties) {
    added -= penalties(model);
    at_a = a.value, at_b = b.value;
    added += penalties(model);
    at_a = old_a, at_b = old_b;
  }
  if (!(added < -1e-9 * model.cost)) return false;
  set_value(model, a.lever, a.period, a.value);
  set_value(model, b.lever, b.period, b.value);
  model.cost = linear_cost(model);
  return true;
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
        if (at(model.space.levers, other).is_limited) continue;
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

// Gives a limited lever's periods up to `end` the first edit's value, makes the second edit, and then
// has the rest of the plan give way. Keeps all that if it lowers the cost.
OUTLINE bool try_limited(LinearModel& model, Edit a, i64 end, Edit b) {
  const i64 horizon = model.space.horizon;
  const double* values = model.plan + a.lever * horizon;
  double *before = model.spare, *after = before + horizon;
  const Lever& lever = at(model.space.levers, a.lever);
  // A dwell may hold a value that was applied, but no search may choose it.
  if (a.value == values[a.period] || !is_allowed(model.space, lever, a.value) || !is_allowed(model.space, lever, b.value)) return false;
  if (model.repairs++ >= model.space.most_repairs) return false;
  for (i64 k = 0; k < horizon; ++k) before[k] = values[k], after[k] = k >= a.period && k < end ? a.value : values[k];
  after[b.period] = b.value;
  limit_values(model.space, lever, model.histories[a.lever], after);
  for (i64 k = a.period; k < horizon; ++k) set_value(model, a.lever, k, after[k]);
  const double cost = linear_cost(model);
  if (cost < model.cost * (1.0 - 1e-9)) return model.cost = cost, true;
  for (i64 k = a.period; k < horizon; ++k) set_value(model, a.lever, k, before[k]);
  return false;
}

INLINE i64 end_of_run(const LinearModel& model, i64 lever, i64 period) {
  const double* values = model.plan + lever * model.space.horizon;
  i64 end = period + 1;
  while (end < model.space.horizon && values[end] == values[period]) ++end;
  return end;
}

// Moves each run and each change by a period, tries each period alone and with the rest of its run,
// and shifts a dose to later periods.
INLINE bool improve_limited_lever(LinearModel& model, i64 index, double step) {
  const Lever& lever = at(model.space.levers, index);
  const double* values = model.plan + index * model.space.horizon;
  bool improved = !lever.choices;
  for (i64 period = 0; period < lever.periods; ++period) {
    const History history = model.histories[index];
    const double before = period ? values[period - 1] : history.commands[history.count - 1].value;
    if (const i64 end = end_of_run(model, index, period); values[period] != before && end < model.space.horizon) {
      const double value = values[period], after = values[end];
      improved |= try_limited(model, {index, period, before}, period + 1, {index, end, value}) ||
                  (period && try_limited(model, {index, period - 1, value}, period, {index, end - 1, after}));
    }
    for (i64 which = 0; which < option_count(lever); ++which) {
      const Edit edit = option(model, index, period, which, step);
      const i64 end = end_of_run(model, index, period);
      improved |= (end > period + 1 && try_limited(model, edit, end, edit)) || try_limited(model, edit, 0, edit);
    }
    for (i64 other = greater(period - 1, 0ll); !lever.choices && other < lesser(period + 2, lever.periods); ++other) {
      const Edit edit = {index, period, values[other]};
      improved |= try_limited(model, edit, 0, edit);
    }
    for (i64 gap = 1; lever.dose_window && period + gap < lever.periods; gap *= 2)
      improved |= try_limited(model, {index, period, values[period + gap]}, period + 1, {index, period + gap, values[period]});
  }
  return improved;
}

// Descends each group's linear model from its plan, in place.
EXPORT void improve_plans(const Search* space, i64 first, i64 count, double* models, i64 stride, double* plans) {
  const i64 horizon = space->horizon, size = plan_size(*space), levers = space->levers.size;
  FOR_PART(group) {
    LinearModel model = model_of(*space, models, stride, group);
    model.plan = model.mean_plan;  // which the misses are of
    for (i64 i = 0; i < size; ++i) set_value(model, i / horizon, i % horizon, plans[group * size + i]);
    model.plan = plans + group * size;
    for (i64 i = 0; i < levers; ++i) model.has_penalties |= at(space->levers, i).dose_penalty || at(space->levers, i).switch_penalty;
    model.cost = linear_cost(model);
    bool is_improving = true;
    for (double step = 0.25; step > 0.004 && is_improving; step *= 0.75) {
      is_improving = false;
      for (i64 lever = 0; lever < levers; ++lever)
        is_improving |= at(space->levers, lever).is_limited ? improve_limited_lever(model, lever, step)
                                                            : improve_lever(model, lever, step);
    }
    fill_tails(*space, model.plan);
    limit_plan(*space, model.histories, model.plan);
  }
}
