// The parts of the grouped method's ordinary step, on either device. It gives the bits of
// `careful_step`, with the head in registers and no float64.
#pragma once

constexpr float SMALLEST_TOTAL = 0x1p-100f;

struct Walker {
  Random<u32> random;
  Clock<float> clock;
  Draws<float, u32> draws;
  float stop;
  u32 events;
};

INLINE bool can_walk(Trajectory t) { return !HAS_WINDOWS && !sees_reactions() && running(t) && !causes_a_switch(t); }

INLINE Walker walker_of(const Head& head) { return {head.random, head.clock, head.draws, head.stop.high, 0}; }

INLINE void store(const Walker& walker, Trajectory t) {
  Head& head = head_of(t);
  head.random = walker.random;
  head.clock = walker.clock;
  head.draws = walker.draws;
  count_events(t, walker.events);
}

// Moves on to the next reaction or miss. False, with nothing changed, if that needs a careful step.
template <class Learn>
INLINE bool propose(Walker& walker, Trajectory t, i32& channel, Learn learn) {
  const float total = total_bound(t);
  const Clock<float> next = folded(advanced(folded(walker.clock), walker.draws.wait, reciprocal(total)));
  if (!(next.high < walker.stop && total >= SMALLEST_TOTAL && total < (float)LARGEST_PROPENSITY)) return false;
  walker.clock = next;
  channel = pick_channel(t, total, walker.draws.pick, walker.random, learn);
  draw_next(walker.draws, walker.random);
  return true;
}

// Brings the slots of some species up to their rows. That of a wide count never lags.
INLINE void catch_up(Trajectory t, i32 first, i32 stride) {
  SOMEWHAT_UNROLLED for (i32 i = first; i < (i32)tables_of(t).species; i += stride)
    if (const float count = row_of(t, i).value; count < WIDE_COUNT) slot(t, i) = widened(count);
}

OUTLINE void fail_count(Trajectory t, i32 channel, i32 species, Clock<float> now) {
  if (LIES_APART) catch_up(t, 0, 1);
  head_of(t).clock = now;
  fail(t, COUNT_OUT_OF_RANGE, channel, last_reaction_time(t), species);
}

// True if that raised the count's bound.
INLINE bool change_count(Trajectory t, i32 channel, Change change, Clock<float> now, bool& is_going, bool lags = false) {
  Row& row = row_of(t, change.slot);
  const Row old = row;
  float count = old.value + (float)change.amount;
  if (__builtin_expect(greater(old.value, count) < WIDE_COUNT && count >= 0.0f, 1)) {
    if (!lags) slot(t, change.slot) = widened(count);
  } else {
    const i64 whole = (lags && old.value < WIDE_COUNT ? (i32)old.value : whole_of(slot(t, change.slot))) + change.amount;
    if ((u64)whole > (u64)LARGEST_COUNT) return fail_count(t, channel, change.slot, now), is_going = false;
    slot(t, change.slot) = count_of(whole);
    count = (float)whole;
  }
  return set_value(row, old.bound, count);
}

OUTLINE bool changed_a_trigger(Trajectory t) { return reaction_changed_a_trigger(t); }

// The rest of a step, once the counts have changed. False if a careful step has to follow.
template <class Raised>
INLINE bool follow_up(Walker& walker, Trajectory t, i32 channel, Raised raised) {
  const Tables& model = tables_of(t);
  ++walker.events;
  if (model.watches.size && changed_a_trigger(t)) return false;
  if (!model.readers.size) return true;
  head_of(t).clock = walker.clock;  // in case a law fails
  derive(t, channel, raised);
  return running(t);
}
