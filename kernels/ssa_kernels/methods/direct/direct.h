// Gillespie's direct method, with the model compiled in.
//
// The hot loop works in float32 on registers and handles only the ordinary case. It stops, with
// nothing changed, before a sample or a switch, a close call between two channels, or a law in
// doubt. Which precision a step's laws have depends on the trajectory's state alone.
//
// The generated part defines SPECIES, COUNTERS, FOLLOWED_EVENTS, RECORDING_EVENTS, CHANNELS, CONSTANTS,
// LARGEST_CHANGE, NARROW_LIMIT, MAY_HAVE_EVENTS, IS_FIRST_ORDER, STEP_OPERATIONS, `evaluate_laws`,
// `apply_changes`, `follow_events` and `deduce_counts`; and for windows THINS, THINNING_IS_LONG, `varies`
// and `evaluate_thinned`. The species that reactions change are the first slots.
#pragma once
#define CPU_RUNNER "methods/direct/vector.h"
#define GPU_RUNNER "methods/direct/warp.cuh"
#define HAS_HOT_LOOP  // a task may take its steps itself
constexpr bool INTERLEAVES_SLOTS = true;
#include "methods/direct/compiled.h"
#include "methods/direct/quiet.h"

struct Tables : Compiled {
  Array<Followed> followed;
  Array<QuietEntry> entries;
  i64 first_base_slot;
};

// The last COUNTERS species only count firings. A lane holds what they have gained since it was
// loaded, so however large they grow, they have no say in a step's precision.
constexpr int FIRST_COUNTER = SPECIES - COUNTERS;

// After the species, a lane counts each recording event's firings, and then holds each followed one's trigger.
constexpr int COUNTS = SPECIES + RECORDING_EVENTS, LANE_VALUES = COUNTS + FOLLOWED_EVENTS;

// A counter's value when it was loaded, or how many of a recording event's firings have been carried out.
INLINE double& base_slot(Trajectory t, int count) { return slot(t, tables_of(t).first_base_slot + count - FIRST_COUNTER); }

INLINE const Followed& followed_event(Trajectory t, int index) { return at(tables_of(t).followed, index); }

INLINE void reset_method(Trajectory t) {
  narrow_constants(t, [t](int i, float value) { narrow_slot(t, tables_of(t).first_narrowed_slot + i) = value; });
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

// How many reactions can fire before a count might leave the hot loop's range; 0 if it cannot run.
struct Headroom {
  i32 steps;
  bool is_wide;
};

// The wide loop holds a large count as its nearest float32, and what it has gained since.
constexpr i32 WIDE_GAIN = 1 << 23;
constexpr double WIDE_LIMIT = 0x1p46;

INLINE Headroom headroom(Trajectory t, bool prefers_wide = false) {
  if (!head_of(t).can_narrow) return {0, false};
  u64 largest = 0;  // counts order as their bits do, and integer comparisons are cheap on Orin
  UNROLL for (int i = 0; i < FIRST_COUNTER; ++i) largest = greater(largest, bits_of(slot(t, i)));
  const i32 steps = largest < bits_of((double)NARROW_LIMIT) ? (NARROW_LIMIT - (i32)from_bits(largest)) / LARGEST_CHANGE : 0;
  if (LARGEST_CHANGE > WIDE_GAIN || (steps >= 1024 && !prefers_wide)) return {steps, false};
  if (largest >= bits_of(WIDE_LIMIT)) return {0, false};
  return {(i32)lesser(WIDE_LIMIT - from_bits(largest), (double)WIDE_GAIN) / LARGEST_CHANGE, true};
}

struct HotState {
  Real counts[LANE_VALUES];
  Random<Word> random;
  Clock<Real> clock;
  Draws<Real, Word> draws;
  Real misses;
};

struct HotConstants {
  static constexpr bool IS_WIDE = false, IS_LONE = false;
  Real values[CONSTANTS + 1];  // one spare, since an array cannot be empty
  Real stop;
};

// With these, a GPU's step takes more instructions and less time.
struct LoneConstants : HotConstants {
  static constexpr bool IS_LONE = true;
};

template <bool ARE_MANY>
struct Base {
  typedef Real Type;
};

#ifdef __CUDACC__
// Many stay in memory, lest a loop that is seldom needed cost the other its registers.
template <>
struct Base<true> {
  typedef volatile Real Type;
};
#endif

// With these, a lane's counts are what they have gained on their bases. The laws see each count
// correctly rounded, wherever it was split, and doubt the differences that rounding may have spoilt.
// Where no count is wide, the bits are the other loop's.
struct WideConstants : HotConstants {
  static constexpr bool IS_WIDE = true;
  typename Base<(SPECIES > 4)>::Type bases[SPECIES];
};

struct Counts {
  Real each[LANE_VALUES];
};

template <class Constants>
INLINE Counts counts_of(const HotState& state, const Constants& constants) {
  Counts counts;
  UNROLL for (int i = 0; i < LANE_VALUES; ++i) {
    counts.each[i] = state.counts[i];
    if constexpr (Constants::IS_WIDE)
      if (i < SPECIES) counts.each[i] += constants.bases[i];
  }
  return counts;
}

// Comes before each step, whether or not that is then taken. A trigger in doubt puts the laws in doubt too.
template <class Constants>
INLINE void notice_quiet_events(HotState& state, const Constants& constants) {
  follow_events<Constants::IS_WIDE>(counts_of(state, constants).each, constants.values, state.counts);
}

struct Proposal {
  Clock<Real> next;      // not folded
  Real fires[CHANNELS];  // 1 for the chosen channel, 0 for the others
  Real passed[CHANNELS];  // on a GPU, 1 for those before the chosen one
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
// A lone warp takes the reciprocal from the total's bits, where it comes out up to an eighth too small.
template <bool IS_LONE>
INLINE void choose(Proposal& proposal, const Real* sums, Word word) {
  constexpr int LOG_RAMPS = floor_log2(MARGINS_PER_UNIT / 2);
  constexpr float RAMPS = 1 << LOG_RAMPS, HALF_A_PICK = RAMPS / (2 << PICK_BITS);
  const Real scale = rough_reciprocal(sums[CHANNELS - 1]) * -RAMPS;
  const Real pick = pick_in_octave(word, LOG_RAMPS) - (RAMPS - 0.5f - HALF_A_PICK);
  const Real total = sums[CHANNELS - 1], crude_scale = from_bits(0x7ee00000u + (LOG_RAMPS << 23) - bits_of(total));
  const Real share = pick_in_octave(word, 0) - 1.0f;
  Real reached = 1.0f;
  UNROLL for (int channel = 0; channel < CHANNELS - 1; ++channel) {
    const Real passed = IS_LONE ? saturate_fused(fused(share, total, -sums[channel]), crude_scale, 0.5f) : saturate_fused(sums[channel], scale, pick);
    proposal.passed[channel] = passed;
    proposal.fires[channel] = reached - passed;
    proposal.closeness = fused(proposal.fires[channel], passed, proposal.closeness);
    reached = passed;
  }
  proposal.fires[CHANNELS - 1] = reached;
}
#else
// Comparisons, which keep the division out of the chain from one step's counts to the next's.
template <bool>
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
template <class Constants>
INLINE Mask thin(const HotState& state, const Constants& constants, Clock<Real> next, const Real* bounds, Mask* kept) {
  Word hash = (state.random.c ^ state.random.c >> 16) * 0x85ebca6bu;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35u;
  const Real uniform = signed_to_float(hash >> 1) * 0x1p-31f;
  Real laws[CHANNELS];
  Mask doubt = evaluate_thinned<Constants::IS_WIDE>(counts_of(state, constants).each, constants.values, (next.high + next.low) * (float)TICK, laws);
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
template <bool IS_PLAIN = false, class Constants, class ClockFor>
INLINE Proposal propose(const HotState& state, const Constants& constants, Real closeness, ClockFor clock_for) {
  Proposal proposal;
  Real laws[CHANNELS], sums[CHANNELS];
  proposal.doubt = evaluate_laws<Constants::IS_WIDE>(counts_of(state, constants).each, constants.values, laws, sums);
  proposal.total = sums[CHANNELS - 1];
  proposal.next = advanced(clock_for(proposal.total), state.draws.wait, reciprocal(proposal.total));
  proposal.closeness = closeness;
  choose<Constants::IS_LONE>(proposal, sums, state.draws.pick);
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

template <bool IS_PLAIN = false, class Constants>
INLINE Proposal propose(const HotState& state, const Constants& constants) {
  return propose<IS_PLAIN>(state, constants, real(-0.0f), [&](Real total) {
    return folded_if((state.random.counter % STEPS_PER_FOLD == 0) | (state.clock.low * total > ABRUPT), state.clock);
  });
}

INLINE Mask is_blocked(const Proposal& proposal, const HotConstants& constants) {
  if (sees_reactions()) return !Mask{};  // each step is then taken as a close call is
  return proposal.doubt | (proposal.closeness > 0.0f) | !(folded(proposal.next).high < constants.stop);
}

// The first channel's changes, and at each boundary that was passed the difference to the next one's.
// The counts are then ready sooner. Those differences are constants, which the compiler works out.
INLINE void apply_passes(Real* counts, const Real* passed) {
  Real last[SPECIES] = {};
  UNROLL for (int channel = 0; channel < CHANNELS; ++channel) {
    Real changes[SPECIES] = {}, fires[CHANNELS] = {};
    fires[channel] = real(1.0f);
    apply_changes(changes, fires);
    UNROLL for (int i = 0; i < SPECIES; ++i) {
      const Real step = changes[i] - last[i];
      counts[i] = step == 0.0f ? counts[i] : channel ? fused(passed[channel - 1], step, counts[i]) : counts[i] + step;
      last[i] = changes[i];
    }
  }
}

template <bool IS_LONE = false>
INLINE void commit(HotState& state, const Proposal& proposal) {
  if constexpr (IS_LONE) apply_passes(state.counts, proposal.passed);
  else apply_changes(state.counts, proposal.fires);
  UNROLL for (int i = 0; i < SPECIES; ++i) finish_now(state.counts[i]);  // the next step waits for these
  if (THINS) state.misses += proposal.missed;
  state.clock.high = proposal.next.high;
  state.clock.low = proposal.next.low;
  draw_next(state.draws, state.random);
}

INLINE void load_lane(HotState& state, HotConstants& constants, int lane, Trajectory t) {
  const Head& head = head_of(t);
  const i64 first = tables_of(t).first_narrowed_slot;
  UNROLL for (int i = 0; i < FIRST_COUNTER; ++i) IN_LANE(state.counts[i]) = (float)slot(t, i);
  UNROLL for (int i = FIRST_COUNTER; i < SPECIES; ++i) {
    base_slot(t, i) = slot(t, i);
    IN_LANE(state.counts[i]) = 0.0f;
  }
  UNROLL for (int i = SPECIES; i < COUNTS; ++i) base_slot(t, i) = IN_LANE(state.counts[i]) = 0.0f;
  UNROLL for (int i = 0; i < FOLLOWED_EVENTS; ++i) IN_LANE(state.counts[COUNTS + i]) = (float)slot(t, followed_event(t, i).trigger_slot);
  UNROLL for (int i = 0; i < CONSTANTS; ++i) IN_LANE(constants.values[i]) = narrow_slot(t, first + i);
  load_course(state, lane, head);
  IN_LANE(constants.stop) = head.stop.high;
  if (THINS) IN_LANE(state.misses) = (float)window(t, MISSES);
}

// After `load_lane`, for the wide loop.
INLINE void split_counts(HotState& state, WideConstants& constants, int lane, Trajectory t) {
  UNROLL for (int i = 0; i < FIRST_COUNTER; ++i) {
    IN_LANE(constants.bases[i]) = IN_LANE(state.counts[i]);
    IN_LANE(state.counts[i]) = (float)(slot(t, i) - IN_LANE(constants.bases[i]));
  }
}

template <class Constants>
INLINE void store_counts(const Real* counts, const Constants& constants, int lane, Trajectory t) {
  UNROLL for (int i = 0; i < SPECIES; ++i) {
    double count = IN_LANE(counts[i]);
    if constexpr (Constants::IS_WIDE) count += IN_LANE(constants.bases[i]);
    slot(t, i) = i < FIRST_COUNTER ? count : base_slot(t, i) + count;
  }
  UNROLL for (int i = SPECIES; i < COUNTS; ++i) {
    const i32 firings = (i32)(IN_LANE(counts[i]) - base_slot(t, i));
    base_slot(t, i) = IN_LANE(counts[i]);
    if (firings && running(t)) fire_quietly(t, followed_event(t, i - SPECIES), tables_of(t).entries, firings);
  }
}

template <class Constants>
INLINE void store_lane(const HotState& state, const Constants& constants, int lane, Trajectory t) {
  Head& head = head_of(t);
  u32 steps = IN_LANE(state.random.counter) - head.random.counter;
  if (THINS) {
    steps -= (u32)(IN_LANE(state.misses) - (float)window(t, MISSES));
    window(t, MISSES) = IN_LANE(state.misses);
  }
  store_course(state, lane, head);
  UNROLL for (int i = 0; i < FOLLOWED_EVENTS; ++i) slot(t, followed_event(t, i).trigger_slot) = IN_LANE(state.counts[COUNTS + i]);
  store_counts(state.counts, constants, lane, t);
  count_events(t, steps);
}

template <class Constants>
INLINE void take_close_call(const HotState& state, const Constants& constants, int lane, Trajectory t, Clock<float> next) {
  Real laws[CHANNELS], sums[CHANNELS];
  Mask kept[CHANNELS], is_unsure = {};
  evaluate_laws<Constants::IS_WIDE>(counts_of(state, constants).each, constants.values, laws, sums);
  if (THINS) is_unsure = thin(state, constants, {real(next.high), real(next.low)}, laws, kept);
  UNROLL for (int i = 0; i < CHANNELS; ++i) {
    const bool misses = varies(i) && !IN_LANE(is_unsure) && !IN_LANE(kept[i]);
    law_slot(t, i) = misses ? -IN_LANE(laws[i]) : IN_LANE(laws[i]);
  }
  finish_close_call(t, next, !IN_LANE(is_unsure));
}
