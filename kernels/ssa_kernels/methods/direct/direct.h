// Gillespie's direct method, with the model compiled in.
//
// The hot loop works in float32 on registers and handles only the ordinary case. It stops, with
// nothing changed, before a sample or a switch, a close call between two channels, or a law in
// doubt. Which precision a step's laws have depends on the trajectory's state alone.
//
// The generated part defines SPECIES, COUNTERS, CHANNELS, CONSTANTS, LARGEST_CHANGE, NARROW_LIMIT,
// MAY_HAVE_EVENTS, IS_FIRST_ORDER, STEP_OPERATIONS, `evaluate_laws`, `apply_changes` and
// `deduce_counts`; and for windows THINS, THINNING_IS_LONG, `varies` and `evaluate_thinned`. The species that reactions change are the first slots.
#pragma once
#define CPU_RUNNER "methods/direct/vector.h"
#define GPU_RUNNER "methods/direct/warp.cuh"
constexpr bool INTERLEAVES_SLOTS = true;
#include "runtime/trajectory/timeline.h"

// A float64 operand that the hot loop reads as float32.
enum Narrowing { COEFFICIENT, NONNEGATIVE, SIGNED, REMAINDER, SLIGHT };

struct Narrowed {
  i32 operand, narrowing;
};

struct Tables : Model {
  Array<Narrowed> narrowed;
  i64 first_narrowed_slot, first_law_slot, first_base_slot;
};

// The last COUNTERS species only count firings. A lane holds what they have gained since it was
// loaded, so however large they grow, they have no say in a step's precision.
constexpr int FIRST_COUNTER = SPECIES - COUNTERS;

INLINE double& base_slot(Trajectory t, int species) { return slot(t, tables_of(t).first_base_slot + species - FIRST_COUNTER); }

INLINE void store_count(Trajectory t, int species, float count) {
  slot(t, species) = species < FIRST_COUNTER ? count : base_slot(t, species) + count;
}

INLINE void reset_method(Trajectory t) {
  const Tables& model = tables_of(t);
  bool fits = true;
  ROLLED for (int i = 0; i < CONSTANTS; ++i) {
    const Narrowed constant = at(model.narrowed, i);
    const double value = operand(t, model.literals.data, constant.operand);
    float narrow = (float)value;
    const float size = constant.narrowing >= SIGNED && narrow < 0.0f ? -narrow : narrow;
    const float least = constant.narrowing == COEFFICIENT ? 0x1p-100f : 0x1p-60f;
    if (THINS && constant.narrowing == SLIGHT && size < 0x1p-100f) narrow = 0.0f;
    fits &= (THINS && constant.narrowing == SLIGHT && size < least) || (size >= least && size <= 0x1p60f) || bits_of(value) << 1 == 0;
    if (constant.narrowing == REMAINDER) narrow = (float)(value - narrow);
    narrow_slot(t, model.first_narrowed_slot + i) = narrow + 0.0f;
  }
  head_of(t).can_narrow = fits;
}

INLINE double& law_slot(Trajectory t, i32 channel) {
  return slot(t, tables_of(t).first_law_slot + channel);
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

// Takes the step at which the hot loop stopped, from the float32 laws that it left in the slots.
// If it is sure of its thinning, the bound of a channel that would miss is negative there.
OUTLINE void finish_close_call(Trajectory t, Clock<float> next, bool is_sure) {
  Head& head = head_of(t);
  double total = 0.0;
  ROLLED for (i32 channel = 0; channel < CHANNELS; ++channel) total += magnitude(law_slot(t, channel));
  head.clock = next;
  if (THINS && !is_sure) fire_reaction(t, total);
  else if (const i32 chosen = choose_channel(t, total); THINS && law_slot(t, chosen) < 0.0) window(t, MISSES) += 1.0;
  else apply_channel(t, chosen);
  draw_next(head.draws, head.random);
}

// How many reactions can fire before a count might leave float32; 0 if the hot loop cannot run.
INLINE i32 headroom(Trajectory t) {
  if (!head_of(t).can_narrow) return 0;
  u64 largest = 0;  // counts order as their bits do, and integer comparisons are cheap on Orin
  UNROLL for (int i = 0; i < FIRST_COUNTER; ++i) largest = greater(largest, bits_of(slot(t, i)));
  if (largest >= bits_of((double)NARROW_LIMIT)) return 0;
  return (NARROW_LIMIT - (i32)from_bits(largest)) / LARGEST_CHANGE;
}

struct HotState {
  Real counts[SPECIES];
  Random<Word> random;
  Clock<Real> clock;
  Draws<Real, Word> draws;
  Real misses;
};

struct HotConstants {
  Real values[CONSTANTS + 1];  // one spare, since an array cannot be empty
  Real stop;
};

struct Proposal {
  Clock<Real> next;      // not folded
  Real fires[CHANNELS];  // 1 for the chosen channel, 0 for the others
  Real closeness;        // above 0 for a close call
  Real total, missed;
  Mask doubt;
};

// A call is close when the pick is within this share of the total from a boundary between channels.
// That is more than all rounding in the sums and the pick, so any other call is as float64's would
// be, and each target may tell them apart in its own way. In units of 2^-24, the sums can be off by
// CHANNELS - 1, the laws by 1/2, the pick by 2, and a GPU's reciprocal by 2.
constexpr float MARGINS_PER_UNIT = (1 << 24) / (CHANNELS + 4);

// The pick, as a float from 2^exponent up to twice that.
INLINE Real pick_in_octave(Word word, u32 exponent) {
  return from_bits((word >> (32 - PICK_BITS)) + ((127 + exponent) << 23));
}

#ifdef __CUDACC__
INLINE constexpr int floor_log2(float x) { return x < 2.0f ? 0 : 1 + floor_log2(x / 2); }

// Each boundary is a ramp from 0 to 1, which keeps the work off the half-rate integer pipe.
// Their number is a power of two, so that scaling by it rounds nothing.
INLINE void choose(Proposal& proposal, const Real* sums, Word word) {
  constexpr int LOG_RAMPS = floor_log2(MARGINS_PER_UNIT / 2);
  constexpr float RAMPS = 1 << LOG_RAMPS, HALF_A_PICK = RAMPS / (2 << PICK_BITS);
  const Real scale = rough_reciprocal(sums[CHANNELS - 1]) * -RAMPS;
  const Real pick = pick_in_octave(word, LOG_RAMPS) - (RAMPS - 0.5f - HALF_A_PICK);
  Real reached = 1.0f;
  UNROLL for (int channel = 0; channel < CHANNELS - 1; ++channel) {
    const Real passed = saturate_fused(sums[channel], scale, pick);
    proposal.fires[channel] = reached - passed;
    proposal.closeness = fused(proposal.fires[channel], passed, proposal.closeness);
    reached = passed;
  }
  proposal.fires[CHANNELS - 1] = reached;
}
#else
// Comparisons, which keep the division out of the chain from one step's counts to the next's.
INLINE void choose(Proposal& proposal, const Real* sums, Word word) {
  const Real total = sums[CHANNELS - 1], pick = pick_in_octave(word, 0) - 1.0f;
  Real reached = real(1.0f);
  Mask nearest = (Mask)total;  // as integers, floats above zero keep their order
  UNROLL for (int channel = 0; channel < CHANNELS - 1; ++channel) {
    const Real excess = fused(pick, total, -sums[channel]);
    const Real passed = excess > 0.0f ? real(1.0f) : real(0.0f);
    proposal.fires[channel] = reached - passed;
    nearest = lesser(nearest, (Mask)magnitude(excess));
    reached = passed;
  }
  proposal.fires[CHANNELS - 1] = reached;
  proposal.closeness = fused((Real)nearest, real(-MARGINS_PER_UNIT), total);
}
#endif

// Sets `kept` for each channel that varies, as if it were the one proposed for that time. The
// uniform is a hash (MurmurHash3's last step) of the generator, which so keeps counting the steps.
INLINE Mask thin(const HotState& state, const HotConstants& constants, Clock<Real> next, const Real* bounds, Mask* kept) {
  Word hash = (state.random.c ^ state.random.c >> 16) * 0x85ebca6bu;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
  const Real uniform = signed_to_float(hash >> 1) * 0x1p-31f;
  Real laws[CHANNELS];
  Mask doubt = evaluate_thinned(state.counts, constants.values, (next.high + next.low) * (float)TICK, laws);
  UNROLL for (int i = 0; i < CHANNELS; ++i) {
    if (!varies(i)) continue;
    kept[i] = uniform * bounds[i] < laws[i];
    doubt |= outside(laws[i], 0.0f, 0x1p100f);
  }
  return doubt;
}

// Few lanes need a long thinning in any one step. So they wait for it through so many plain steps,
// which propose the same to them again and again, and then they all share its cost.
constexpr int PLAIN_STEPS = THINNING_IS_LONG ? 3 : 0;

// `clock_for` gives the clock to advance, from the total. On a GPU, `closeness` carries that of
// earlier steps along.
template <bool IS_PLAIN = false, class ClockFor>
INLINE Proposal propose(const HotState& state, const HotConstants& constants, Real closeness, ClockFor clock_for) {
  Proposal proposal;
  Real laws[CHANNELS], sums[CHANNELS];
  proposal.doubt = evaluate_laws(state.counts, constants.values, laws, sums);
  proposal.total = sums[CHANNELS - 1];
  proposal.next = advanced(clock_for(proposal.total), state.draws.wait, reciprocal(proposal.total));
  proposal.closeness = closeness;
  choose(proposal, sums, state.draws.pick);
  if (!THINS) return proposal;
  Real proposed = real(0.0f);
  UNROLL for (int i = 0; i < CHANNELS; ++i)
    if (varies(i)) proposed += proposal.fires[i];
  proposal.missed = real(0.0f);
  proposal.doubt |= state.misses >= (float)MOST_MISSES;
  if (IS_PLAIN) return proposal.doubt |= proposed > 0.0f, proposal;
  Mask kept[CHANNELS];
  const Mask is_unsure = thin(state, constants, proposal.next, laws, kept);
  UNROLL for (int i = 0; i < CHANNELS; ++i) {
    if (!varies(i)) continue;
    proposal.missed += kept[i] ? real(0.0f) : proposal.fires[i];
    proposal.fires[i] = kept[i] ? proposal.fires[i] : real(0.0f);
  }
  proposal.closeness = is_unsure & (proposed > 0.0f) ? real(1.0f) : proposal.closeness;
  return proposal;
}

template <bool IS_PLAIN = false>
INLINE Proposal propose(const HotState& state, const HotConstants& constants) {
  return propose<IS_PLAIN>(state, constants, real(-0.0f), [&](Real total) {
    return folded_if((state.random.counter % STEPS_PER_FOLD == 0) | (state.clock.low * total > ABRUPT), state.clock);
  });
}

INLINE Mask is_blocked(const Proposal& proposal, const HotConstants& constants) {
  if (sees_reactions()) return !Mask{};  // each step is then taken as a close call is
  return proposal.doubt | (proposal.closeness > 0.0f) | !(folded(proposal.next).high < constants.stop);
}

INLINE void commit(HotState& state, const Proposal& proposal) {
  apply_changes(state.counts, proposal.fires);
  UNROLL for (int i = 0; i < SPECIES; ++i) finish_now(state.counts[i]);  // the next step waits for these
  if (THINS) state.misses += proposal.missed;
  state.clock.high = proposal.next.high;
  state.clock.low = proposal.next.low;
  draw_next(state.draws, state.random);
}

// Moving one trajectory between memory and its lane.
#ifdef __CUDACC__
#define IN_LANE(value) (value)
#else
#define IN_LANE(value) (value)[lane]
#endif

INLINE void load_lane(HotState& state, HotConstants& constants, int lane, Trajectory t) {
  const Head& head = head_of(t);
  const i64 first = tables_of(t).first_narrowed_slot;
  UNROLL for (int i = 0; i < FIRST_COUNTER; ++i) IN_LANE(state.counts[i]) = (float)slot(t, i);
  UNROLL for (int i = FIRST_COUNTER; i < SPECIES; ++i) {
    base_slot(t, i) = slot(t, i);
    IN_LANE(state.counts[i]) = 0.0f;
  }
  UNROLL for (int i = 0; i < CONSTANTS; ++i) IN_LANE(constants.values[i]) = narrow_slot(t, first + i);
  IN_LANE(state.random.a) = head.random.a;
  IN_LANE(state.random.b) = head.random.b;
  IN_LANE(state.random.c) = head.random.c;
  IN_LANE(state.random.counter) = head.random.counter;
  IN_LANE(state.clock.high) = head.clock.high;
  IN_LANE(state.clock.low) = head.clock.low;
  IN_LANE(state.draws.wait) = head.draws.wait;
  IN_LANE(state.draws.phase) = head.draws.phase;
  IN_LANE(state.draws.pick) = head.draws.pick;
  IN_LANE(constants.stop) = head.stop.high;
  if (THINS) IN_LANE(state.misses) = (float)window(t, MISSES);
}

INLINE void store_lane(const HotState& state, int lane, Trajectory t) {
  Head& head = head_of(t);
  u32 steps = IN_LANE(state.random.counter) - head.random.counter;
  if (THINS) {
    steps -= (u32)(IN_LANE(state.misses) - (float)window(t, MISSES));
    window(t, MISSES) = IN_LANE(state.misses);
  }
  UNROLL for (int i = 0; i < SPECIES; ++i) store_count(t, i, IN_LANE(state.counts[i]));
  head.random = {IN_LANE(state.random.a), IN_LANE(state.random.b), IN_LANE(state.random.c),
                 IN_LANE(state.random.counter)};
  head.clock = {IN_LANE(state.clock.high), IN_LANE(state.clock.low)};
  head.draws = {IN_LANE(state.draws.wait), IN_LANE(state.draws.phase), IN_LANE(state.draws.pick)};
  count_events(t, steps);
}

INLINE void take_close_call(const HotState& state, const HotConstants& constants, int lane, Trajectory t, Clock<float> next) {
  Real laws[CHANNELS], sums[CHANNELS];
  Mask kept[CHANNELS], is_unsure = {};
  evaluate_laws(state.counts, constants.values, laws, sums);
  if (THINS) is_unsure = thin(state, constants, {real(next.high), real(next.low)}, laws, kept);
  UNROLL for (int i = 0; i < CHANNELS; ++i) {
    const bool misses = varies(i) && !IN_LANE(is_unsure) && !IN_LANE(kept[i]);
    law_slot(t, i) = misses ? -IN_LANE(laws[i]) : IN_LANE(laws[i]);
  }
  finish_close_call(t, next, !IN_LANE(is_unsure));
}
