// What the methods that compile a model in share: its constants as float32, and the step in float64
// that they fall back on. The generated part defines CHANNELS, CONSTANTS and THINS.
#pragma once
#include "runtime/trajectory/in_lane.h"
#include "runtime/trajectory/timeline.h"

// A float64 operand that the hot loop reads as float32.
enum Narrowing { COEFFICIENT, NONNEGATIVE, SIGNED, REMAINDER, SLIGHT };

struct Narrowed {
  i32 operand, narrowing;
};

struct Compiled : Model {
  Array<Narrowed> narrowed;
  i64 first_narrowed_slot, first_law_slot;
};

INLINE const Compiled& compiled_of(Trajectory t) { return *(const Compiled*)context_of(t).tables; }

// Times two counts, a hundred of them still add up within float32.
constexpr float LARGEST_CONSTANT = 0x1p70f;

// False if it does not fit.
INLINE bool narrow_constant(Trajectory t, int i, float& narrowed) {
  const Narrowed constant = at(compiled_of(t).narrowed, i);
  const double value = operand(t, model_of(t).literals.data, constant.operand);
  float narrow = (float)value;
  const float size = constant.narrowing >= SIGNED && narrow < 0.0f ? -narrow : narrow;
  const float least = constant.narrowing == COEFFICIENT ? 0x1p-100f : 0x1p-60f;
  if (THINS && constant.narrowing == SLIGHT && size < 0x1p-100f) narrow = 0.0f;
  if (constant.narrowing == REMAINDER) narrow = (float)(value - narrow);
  narrowed = narrow + 0.0f;
  return (THINS && constant.narrowing == SLIGHT && size < least) | ((size >= least) & (size <= LARGEST_CONSTANT)) | (bits_of(value) << 1 == 0);
}

template <class Store>
INLINE void narrow_constants(Trajectory t, Store store) {
  bool fits = true;
  ROLLED for (int i = 0; i < CONSTANTS; ++i) {
    float narrowed;
    fits &= narrow_constant(t, i, narrowed);
    store(i, narrowed);
  }
  head_of(t).can_narrow = fits;
}

INLINE double& law_slot(Trajectory t, i32 channel) {
  return slot(t, compiled_of(t).first_law_slot + channel);
}

INLINE double total_propensity(Trajectory t) {
  double total = 0.0;
  ROLLED for (i32 channel = 0; channel < CHANNELS; ++channel) {
    const double law = evaluate(t, at(model_of(t).laws, channel), head_of(t).origin);
    total += law_slot(t, channel) = checked_law(t, channel, law);
  }
  return total;
}

constexpr int PICK_BITS = 23;

// Chooses among the law slots. The bits of the pick that the hot loop sees are extended by a hash
// of the generator, which leaves it as the hot loop would.
INLINE i32 choose_channel(Trajectory t, double total) {
  constexpr u32 UNSEEN = ~0u >> PICK_BITS;
  const Random<u32> hash = philox(head_of(t).random, 1);
  const double target = total * unit_interval((head_of(t).draws.pick & ~UNSEEN) | (hash.a & UNSEEN), hash.b);
  i32 chosen = 0;
  double sum = 0.0;
  ROLLED for (i32 channel = 0; channel < CHANNELS && sum <= target; ++channel) {
    if (law_slot(t, channel) != 0.0) chosen = channel;
    sum += magnitude(law_slot(t, channel));
  }
  return chosen;
}

INLINE void fire_reaction(Trajectory t, double total) {
  const i32 chosen = choose_channel(t, total);
  if (!is_thinned(t, chosen) || is_kept(t, chosen, law_slot(t, chosen))) apply_channel(t, chosen);
}
