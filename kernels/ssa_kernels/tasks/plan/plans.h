// What the planner's task and its search share. A plan is [lever][period].
#pragma once
#include "runtime/arithmetic/scalar.h"

// A lever is an input that the planner decides: a manipulated variable.
struct Lever {
  i64 slot;
  i64 place;      // among the levers that this stage varies, or -1
  i64 periods;    // that act before the horizon ends
  i64 first_lag;  // the first sample that a period's value can affect, counted from that period
  i64 first_choice, choices;
  double low, high, dose_penalty, switch_penalty;
};

INLINE double penalty_of(const Lever& lever, const double* values, double previous) {
  double sum = 0.0;
  ROLLED for (i32 period = 0; period < (i32)lever.periods; previous = values[period++])
    sum += lever.dose_penalty * magnitude(values[period]) +
           lever.switch_penalty * magnitude(values[period] - previous);
  return sum / lever.periods;
}
