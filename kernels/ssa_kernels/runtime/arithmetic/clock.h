// Ticks since the last switch, as the sum of two floats, which needs no float64. Waits gather in
// the low part, and a fold moves them to the high one without loss. A folded clock holds 48 bits.
#pragma once
#include "runtime/arithmetic/draws.h"

template <class F>
struct Clock {
  F high, low;
};

template <class F>
INLINE Clock<F> advanced(Clock<F> clock, F wait, F scale) {
  return {clock.high, fused(wait, scale, clock.low)};
}

template <class F>
INLINE Clock<F> folded(Clock<F> clock) {
  const F high = clock.high + clock.low;
  return {high, clock.low - (high - clock.high)};
}

// A fold comes before a step when the generator's counter is a multiple of this, or when the step is
// abrupt. Both depend on the trajectory alone, so no sample or slice can move one.
constexpr u32 STEPS_PER_FOLD = 16;

// A step is abrupt if the low part, times the total propensity, is past this. Its state lasts so
// briefly that rounding to the low part's precision would bias how often a sample finds it.
constexpr float ABRUPT = 0x1p12f;

template <class F, class Condition>
INLINE Clock<F> folded_if(Condition is_due, Clock<F> clock) {
  const F high = clock.high + (is_due ? clock.low : F{});
  return {high, clock.low - (high - clock.high)};
}

INLINE Clock<float> clock_after(double duration) {
  const double ticks = duration * (1 / TICK);
  const float high = (float)ticks;
  return {high, (float)(ticks - high)};
}

INLINE double duration_of(Clock<float> clock) { return ((double)clock.high + clock.low) * TICK; }

// For folded clocks. False when `a` is NaN or infinite, as it is once nothing can happen any more.
INLINE bool earlier(Clock<float> a, Clock<float> b) {
  return a.high < b.high || (a.high == b.high && a.low < b.low);
}
