// Turns the costs of a scenario's trajectories into its own.
#pragma once
#include "tasks/plan/plans.h"

// Adds the cost of the mean signals over each scenario's trajectories. Each trajectory gets that
// cost, plus its own effect on it to first order, so their spread gives the standard error.
EXPORT void pool_costs(double* results, i64 stride, i64 first, i64 scenarios, i64 length, i64 scenarios_per_cell,
                       const Wish* wishes, const Space* space, const double* nudge) {
  const i64 outputs = output_count(*space);
  FOR_EACH(scenario, scenarios) {
    double* costs = results + scenario * length;
    bool has_failed = false;
    for (i64 i = 0; i < length; ++i) has_failed |= costs[i] == infinity();
    for (i64 output = 0; output < outputs && !has_failed; ++output) {
      const Wish wish = wishes[(first + scenario) / scenarios_per_cell * outputs + output];
      const double* values = costs + (1 + output) * stride;
      double sum = 0.0, squares = 0.0;
      for (i64 i = 0; i < length; ++i) sum += values[i];
      const double mean = sum / length, miss = mean - wish.target;
      for (i64 i = 0; i < length; ++i) squares += (values[i] - mean) * (values[i] - mean);
      double cost = cost_of(miss, space->band, *nudge), slope = 0.0;
      if (!space->band) cost -= squares / (length - 1) / length, slope = 2.0 * miss;  // less what sampling adds
      for (i64 i = 0; i < length; ++i) costs[i] += wish.weight * (cost + slope * (values[i] - mean));
    }
    for (i64 i = 0; i < length; ++i)
      if (!(magnitude(costs[i]) < infinity())) costs[i] = infinity();
  }
}

// The sum of each scenario's costs, and of their squares, as [cell][candidate][2]. Where there are
// `entrants`, as [group][width], they have run before, and their sums grow.
EXPORT void sum_costs(const double* costs, i64 first, i64 scenarios, i64 length, i64 scenarios_per_cell,
                      const i64* entrants, const i64* group_of, i64 width, double* sums) {
  FOR_EACH(scenario, scenarios) {
    const i64 cell = (first + scenario) / scenarios_per_cell, place = (first + scenario) % scenarios_per_cell;
    double* kept = sums + 2 * (cell * width + (entrants ? entrants[group_of[cell] * width + place] : place));
    double sum = entrants ? kept[0] : 0.0, squares = entrants ? kept[1] : 0.0;
    SOMEWHAT_UNROLLED for (i64 i = scenario * length; i < (scenario + 1) * length; ++i) {
      sum += costs[i];
      squares += costs[i] * costs[i];
    }
    kept[0] = sum;
    kept[1] = squares;
  }
}
