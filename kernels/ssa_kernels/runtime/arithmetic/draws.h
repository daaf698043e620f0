// What chance decides about the next reaction: how long it waits, and which channel it picks.
#pragma once
#include "runtime/arithmetic/random.h"

// Waits are measured in ticks of ln 2, so that each halving of the uniform adds exactly one.
constexpr double TICK = 0.69314718055994531;

// -ln(word / 2^32) in ticks, for any word but 0. The mantissa is read as signed, which keeps all
// of its bits at both ends: very short waits are as well resolved as very long ones.
template <class F, class W>
INLINE F exponential(W word) {
  const W halvings = leading_zeros(word);
  const F gap = signed_to_float(word << halvings);
  // A minimax fit of -log2(1 + gap / 2^32) / gap, within 1.5e-7. In this variable its two highest
  // coefficients are 1 and 0, so scaling the gap costs no instruction.
  const F y = fused(gap, splat<F>(1.0572542e-11f), splat<F>(0.005920736f));
  const F slope = polynomial(y, -3.59914e-10f, 4.4512145e-09f, -7.42677e-08f, 1.397879e-06f,
                             -2.8933357e-05f, fused(y, y, splat<F>(0.00063028146f)));
  return fused(gap, slope, signed_to_float(halvings));
}

template <class F, class W>
struct Draws {
  F wait;
  W phase;  // the wait's uniform, always odd
  W pick;
};

// Every term of the continued fraction of this over 2^32 is 1 or 2, so (pick, pick * PHASE_STEP)
// covers the unit square about as evenly as 2^32 points can.
constexpr u32 PHASE_STEP = 0x61fdfffe;

// For a start or a switch: nothing carries over.
INLINE Draws<float, u32> first_draws(Random<u32>& random) {
  const u32 phase = next_word(random) | 1;
  return {exponential<float>(phase), phase, next_word(random)};
}

// After a reaction, one word serves for both: it is the pick, and it turns the phase. The waits are
// still independent of one another, as are the picks, and each wait is independent of all picks.
// Only the difference of two successive phases is tied to a pick, on the lattice above.
template <class F, class W>
INLINE void draw_next(Draws<F, W>& draws, Random<W>& random) {
  draws.pick = next_word(random);
  draws.phase += draws.pick * PHASE_STEP;
  draws.wait = exponential<F>(draws.phase);
}
