// What the planner's task and its search share. A plan is [lever][period].
#pragma once
#include "runtime/array.h"

// A lever is an input that the planner decides: a manipulated variable.
struct Lever {
  i64 slot;
  i64 place;      // among the levers that this stage varies, or -1
  i64 periods;    // that act before the horizon ends
  i64 first_lag;  // the first sample that a period's value can affect, counted from that period
  i64 first_choice, choices;
  double low, high, dose_penalty, switch_penalty;
  i64 is_limited;
  double min_dwell, max_change, max_dose, dose_window;  // 0 where there is no limit
  double least;  // the allowed value with the smallest dose
};

// The levers that are being varied.
struct Space {
  Array<Lever> levers;
  Array<double> choices;
  i64 horizon, signals;
  i64 head_starts;   // among a field's plans
  i64 most_repairs;  // of plans with limits, in one descent
  double period, band;
};

INLINE i64 plan_size(const Space& space) { return space.levers.size * space.horizon; }

// An output is one tracked signal at one period: [signal][period].
INLINE i64 output_count(const Space& space) { return space.signals * space.horizon; }

// For one output. The weight is 0 where nothing is wanted.
struct Wish {
  double target, weight;
};

// `nudge` is the most that distance adds to a band's cost, to rank plans that all miss it.
INLINE double cost_of(double miss, double band, double nudge) {
  if (!bits_of(band)) return miss * miss;
  return !(magnitude(miss) <= band) + nudge * magnitude(miss) / (magnitude(miss) + band);
}

template <class Values>
INLINE double penalty_of(const Lever& lever, Values value_in, double previous) {
  double sum = 0.0;
  ROLLED for (i32 period = 0; period < (i32)lever.periods; previous = value_in(period++))
    sum += lever.dose_penalty * magnitude(value_in(period)) +
           lever.switch_penalty * magnitude(value_in(period) - previous);
  return sum / lever.periods;
}
