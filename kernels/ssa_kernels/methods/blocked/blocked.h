// The direct method for some hundreds of channels, in two stages.
//
// Compiled code sums the laws in blocks, with the factors that they share taken out, and one block
// is picked. Tables then pick within it, and apply the change. Every law is a constant times two
// rows: a row is a count, the number 1, or the varying part of a longer law.
//
// The generated part defines SPECIES, ROWS, CHANNELS, CONSTANTS, BLOCK_COUNT, BLOCK_SIZE, CHANGES,
// HAS_COUNTERS, MAY_HAVE_EVENTS and `sum_blocks`. The rows begin with the species, and then the 1.
#pragma once
#define CPU_RUNNER "methods/blocked/vector.h"
#define GPU_RUNNER "methods/blocked/warp.cuh"
constexpr bool INTERLEAVES_SLOTS = true, THINS = false;
#include "methods/counts.h"
#include "methods/direct/compiled.h"

constexpr int ROW_BITS = 9;
constexpr u32 ROW_MASK = (1 << ROW_BITS) - 1;

// Each has an entry for every place in every block.
struct Tables : Compiled {
  Array<u32> terms;    // two rows, and above them the constant
  Array<u32> effects;  // CHANGES floats, with a row in the low bits of each
  Array<i32> channels;
  Array<i32> counters;  // the slot of a count of firings that nothing reads, or -1
};

constexpr int CONSTANT_SLOTS = (CONSTANTS + 3) / 4 * 2;

INLINE float* constants_of(Trajectory t) { return slots_in_a_row<float>(t, tables_of(t).first_narrowed_slot, CONSTANT_SLOTS); }

INLINE void reset_method(Trajectory t) {
  float* constants = constants_of(t);
  narrow_constants(t, [constants](int i, float value) { constants[i] = value; });
}

// One trajectory's rows, which lie between those of its neighbours.
struct Column {
  float* first;
#ifdef __CUDACC__
  __device__ float& operator[](u32 row) const { return first[row * 32]; }
#else
  float& operator[](u32 row) const { return first[row * LANES]; }
#endif
};

struct Course {
  Random<Word> random;
  Clock<Real> clock, stop;
  Draws<Real, Word> draws;
};

// From here on it takes float64 steps, which check that a count stays exact.
constexpr float HUGE_COUNT = 0x1p52f;

// False if the trajectory has to take a step in float64.
INLINE bool load_lane(Course& course, Column rows, int lane, Trajectory t) {
  const Head& head = head_of(t);
  if (!head.can_narrow) return false;
  float largest = 0.0f;
  SOMEWHAT_UNROLLED for (int i = 0; i < SPECIES; ++i) largest = greater(largest, rows[i] = (float)slot(t, i));
  rows[SPECIES] = 1.0f;
  load_course(course, lane, head);
  IN_LANE(course.stop.high) = head.stop.high;
  IN_LANE(course.stop.low) = head.stop.low;
  return largest < HUGE_COUNT;
}

INLINE void store_lane(const Course& course, Column rows, int lane, Trajectory t, u32 events) {
  Head& head = head_of(t);
  SOMEWHAT_UNROLLED for (int i = 0; i < SPECIES; ++i)
    if (rows[i] < WIDE_COUNT) slot(t, i) = rows[i];
  store_course(course, lane, head);
  count_events(t, events);
}

struct Proposal {
  Clock<Real> next;  // folded
  Mask doubt, is_blocked;
  Word block;
  Target<Real> target;  // within that block
};

template <class Rows, class Constants>
INLINE Proposal propose(const Course& course, Rows rows, const Constants& constants) {
  Proposal proposal;
  Real sums[BLOCK_COUNT];
  proposal.doubt = sum_blocks(rows, constants, sums);
  const Real total = sums[BLOCK_COUNT - 1];
  proposal.doubt |= !(total < (float)LARGEST_PROPENSITY);
  const Clock<Real> next = proposal.next = folded(advanced(course.clock, course.draws.wait, reciprocal(total)));
  const Mask is_early = (next.high < course.stop.high) | ((next.high == course.stop.high) & (next.low < course.stop.low));
  proposal.is_blocked = proposal.doubt | !is_early;

  Random<Word> random = course.random;
  const Target<Real> target = aim(total, course.draws.pick, next_word(random));
  Real before = real(0.0f);
  proposal.block = Word{};
  locate<BLOCK_COUNT - 1>(sums, target.high, proposal.block, before);
  proposal.target = beyond(target, before);
  return proposal;
}

INLINE void move_on(Course& course, const Proposal& proposal) {
  course.clock.high = proposal.next.high;
  course.clock.low = proposal.next.low;
  next_word(course.random);
  draw_next(course.draws, course.random);
}

template <int N>
struct alignas(8) Words {
  u32 each[N];
};

template <int N>
INLINE Words<N> entry(const Array<u32>& table, u32 index) { return *(const Words<N>*)&at(table, index * N); }

template <class Constants>
INLINE float law_of(u32 term, Column rows, Constants constants) {
  return constants[term >> 2 * ROW_BITS] * (rows[term & ROW_MASK] * rows[term >> ROW_BITS & ROW_MASK]);
}

// Returns a place in the block, and turns `offset` into the target's distance from its start.
INLINE Word pick_in_block(const Real* laws, Target<Real> target, Real& offset) {
  Real sums[BLOCK_SIZE], before = real(0.0f);
  UNROLL for (int i = 0; i < BLOCK_SIZE; ++i) sums[i] = i ? padded_sum(sums[i - 1], laws[i]) : laws[0];
  Word place = {};
  locate<BLOCK_SIZE - 1>(sums, target.high, place, before);
  offset = offset_from(target, before);
  return place;
}

// The slot of a wide count is exact, and its row is rounded. Returns the largest of them.
OUTLINE float change_wide_counts(Trajectory t, Column rows, u32 place) {
  float largest = 0.0f;
  ROLLED for (int i = 0; i < CHANGES; ++i) {
    const u32 effect = at(tables_of(t).effects, place * CHANGES + i), row = effect & ROW_MASK;
    const float amount = from_bits(effect & ~ROW_MASK), count = rows[row];
    if (greater(count, count + amount) < WIDE_COUNT) {
      rows[row] = count + amount;
    } else {
      const i64 whole = (count < WIDE_COUNT ? (i32)count : whole_of(slot(t, row))) + (i32)amount;
      slot(t, row) = count_of(whole);
      largest = greater(largest, rows[row] = (float)whole);
    }
  }
  return largest;
}

// False if a count has become huge.
INLINE bool apply_effects(Trajectory t, Column rows, u32 place) {
  const Tables& model = tables_of(t);
  if (HAS_COUNTERS)
    if (const i32 counter = at(model.counters, place); counter >= 0) slot(t, counter) = count_of(whole_of(slot(t, counter)) + 1);
  const Words<CHANGES> effects = entry<CHANGES>(model.effects, place);
  float counts[CHANGES], all = 0.0f;
  UNROLL for (int i = 0; i < CHANGES; ++i) {
    counts[i] = rows[effects.each[i] & ROW_MASK] + from_bits(effects.each[i] & ~ROW_MASK);
    all += counts[i];
  }
  // An amount is at most 2^14, so neither the old counts nor the new ones are wide below this.
  if (__builtin_expect(all >= 0.5f * WIDE_COUNT, 0)) return change_wide_counts(t, rows, place) < HUGE_COUNT;
  UNROLL for (int i = 0; i < CHANGES; ++i) rows[effects.each[i] & ROW_MASK] = counts[i];
  return true;
}

// For a stored trajectory whose proposal was blocked.
OUTLINE void unblock(Trajectory t, Clock<float> next, bool is_in_doubt) {
  if (is_in_doubt) careful_step(t);
  else approach(t, next);
}
