// Picks one of many channels in float32, and still gives the rarest its rate.
//
// Weights are added up with a little padding, so that rounding never leaves one less room than it
// needs. The target has 48 bits, in two floats. If it falls in padding, it is a miss and nothing
// fires. This thinning is exact, so no call is too close to make.
#pragma once
#include "runtime/arithmetic/lanes.h"

constexpr float PADDING = 0x1.000004p0f;

template <class F>
INLINE F padded_sum(F before, F weight) { return fused(before, splat<F>(PADDING), weight); }

// `high` is rounded down, so it alone decides every comparison with a float.
template <class F>
struct Target {
  F high, low;
};

template <class F>
INLINE Target<F> target_near(F nearest, F rest) {
  const F high = from_bits(bits_of(nearest) - (rest < 0.0f ? 1u : 0u));  // selecting floats would branch on a CPU
  return {high, rest + (nearest - high)};
}

// Uniform from 0 to the total.
template <class F, class W>
INLINE Target<F> aim(F total, W first, W second) {
  const F coarse = signed_to_float(first >> 8) * 0x1p-24f;
  const F fine = signed_to_float(second >> 8) * 0x1p-48f * total;
  const F nearest = fused(coarse, total, fine);
  return target_near(nearest, fused(coarse, total, -nearest) + fine);
}

// How far the target lies past a sum that it has reached.
template <class F>
INLINE Target<F> beyond(Target<F> target, F sum) {
  const F gap = target.high - sum, rest = target.low + ((target.high - gap) - sum);
  const F nearest = gap + rest;
  return target_near(nearest, rest - (nearest - gap));
}

// The same, for the last comparison.
template <class F>
INLINE F offset_from(Target<F> target, F sum) { return (target.high - sum) + target.low; }

// Adds to `index` how many of N rising sums the target has reached, and puts the last of those in
// `before`. It halves them by selection, so they can stay in registers.
template <int N, class F, class Index>
INLINE void locate(const F* sums, F target, Index& index, F& before) {
  if constexpr (N > 0) {
    constexpr int HALF = N / 2;
    const auto is_past = sums[HALF] <= target;
    before = is_past ? sums[HALF] : before;
    index = is_past ? index + (HALF + 1) : index;
    F kept[HALF + 1];
    UNROLL for (int i = 0; i < N - HALF - 1; ++i) kept[i] = is_past ? sums[HALF + 1 + i] : sums[i];
    if constexpr (N % 2 == 0) kept[HALF - 1] = is_past ? splat<F>(0x1p127f) : sums[HALF - 1];
    locate<HALF>(kept, target, index, before);
  }
}
