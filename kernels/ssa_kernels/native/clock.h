// Ticks since the last switch, as the sum of two floats. It holds 48 bits and needs no float64.
// Waits gather in the low part, which is folded into the high one every few reactions.
#pragma once
#include "draws.h"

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

// The generator's counter says when to fold, so no sample or slice can move a fold.
constexpr u32 STEPS_PER_FOLD = 8;

template <class F, class W>
INLINE void fold_if_due(Clock<F>& clock, W counter) {
  const Clock<F> other = folded(clock);
  const auto is_due = counter % STEPS_PER_FOLD == 0;
  clock.high = is_due ? other.high : clock.high;
  clock.low = is_due ? other.low : clock.low;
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
