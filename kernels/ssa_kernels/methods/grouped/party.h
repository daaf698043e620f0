// The grouped method's ordinary step for a trajectory in each lane of a CPU's vectors. Alone, a step is
// a chain of loads and branches that wait for each other. Here each link is done for all lanes, which overlap.
#pragma once
#include "methods/grouped/renewals.h"
#include "methods/grouped/walker.h"
#include "runtime/trajectory/in_lane.h"

struct Party {
  const Context& context;
  u32 lanes;  // those that hold a trajectory; the others compute garbage, unobserved
  Trajectory members[LANES];
  Random<Word> random = {};
  Clock<Real> clock = {};
  Draws<Real, Word> draws = {};
  Real stop = {}, sums[FAN] = {};
  Word events = {}, channels = {};
  Renewals renewals;

  Party(const Context& context, u32 lanes) : context(context), lanes(lanes), renewals(context) {
    for (const u32 lane : SetLanes{lanes}) {
      const Trajectory t = members[lane] = trajectory_at(context, lane);
      load_course(*this, lane, head_of(t));
      element(stop, lane) = head_of(t).stop.high;
    }
  }

  // With a context that the compiler sees to be the same in all lanes.
  Trajectory in_lane(u32 lane) const { return {&context, members[lane].head, members[lane].slots}; }
  Clock<float> clock_in(u32 lane) { return {element(clock.high, lane), element(clock.low, lane)}; }
  const Tables& model() const { return *(const Tables*)context.tables; }

  void release(u32 leaving) {
    for (const u32 lane : SetLanes{leaving}) {
      store_course(*this, lane, head_of(members[lane]));
      count_events(members[lane], element(events, lane));
    }
    lanes &= ~leaving;
  }
};

// As `pick_group`. A lane that falls off the tree is no longer fine.
INLINE Word pick_groups(const Party& party, Random<Word>& random, Real& rate, Mask& is_fine) {
  const Tables& model = party.model();
  Word index = {}, child = {}, end = {}, before = {};
  for (i64 first = 0; first < model.first_leaf; first = FAN * first + 1) {
    is_fine &= index < (u32)model.nodes;
    Word targets = next_word(random) >> 1;
    for (const u32 lane : SetLanes{party.lanes & lanes_set(is_fine)}) {
      const u32 *const ends = node_of(party.in_lane(lane), element(index, lane)).ends.each, target = element(targets, lane);
      u64 reached = 4 * (ends[3] <= target);
      reached += 2 * (ends[reached + 1] <= target);
      reached += ends[reached] <= target;
      element(child, lane) = reached;
      element(end, lane) = ends[reached];
      element(before, lane) = ends[(reached - 1) & 7];
    }
    const Word chances = (child == FAN - 1 ? splat<Word>(CHANCES) : end) - (child == 0 ? Word{} : before);
    rate *= __builtin_convertvector(chances, Real) * (1.0f / CHANCES);
    index = FAN * index + 1 + child;
  }
  const Word groups = index - (u32)model.first_leaf;
  is_fine &= groups < (u32)model.groups;
  return groups;
}

// As `pick_channel` within the groups. Returns the lanes that fire.
INLINE u32 pick_channels(Party& party, Word groups, Target<Real> target) {
  const Tables& model = party.model();
  Real* const sums = party.sums;
  for (const u32 lane : SetLanes{party.lanes}) {
    const Eight<float> bounds = bounds_in(party.in_lane(lane), element(groups, lane));
    UNROLL for (int i = 0; i < FAN; ++i) element(sums[i], lane) = bounds.each[i];
  }
  UNROLL for (int i = 1; i < FAN; ++i) sums[i] = padded_sum(sums[i - 1], sums[i]);
  Word places = FAN * groups;
  Real before = {};
  locate<FAN - 1>(sums, target.high, places, before);
  Real offsets = offset_from(target, before);
  const u32 within_sums = lanes_set(target.high < sums[FAN - 1]);

  u32 firing = 0;
  for (const u32 lane : SetLanes{party.lanes}) {
    firing |= is_hit(party.in_lane(lane), at(model.terms, element(places, lane)), element(offsets, lane)) << lane;
    element(party.channels, lane) = at(model.channels, element(places, lane));
  }
  for (const u32 lane : SetLanes{party.lanes & ~firing}) {
    const Trajectory t = party.in_lane(lane);
    const i32 loose = loose_row(t, at(model.terms, element(places, lane)), element(offsets, lane));
    party.renewals.add_if(tighten(t, within_sums >> lane & 1 ? loose : -1), t, element(groups, lane));
  }
  return firing;
}

// Returns the lanes that have failed.
INLINE u32 change_counts(Party& party, u32 firing) {
  const i32* const first_change = party.model().first_change.data;
  const Change* const changes = party.model().changes.data;
  const i64 first_row_slot = party.model().first_row_slot;
  u32 failed = 0;
  for (const u32 lane : SetLanes{firing}) {
    Slot* const slots = party.members[lane].slots;
    const i32 channel = element(party.channels, lane);
    bool is_going = true;
    for (const Change *change = changes + first_change[channel], *end = changes + first_change[channel + 1]; change < end; ++change) {
      Row& row = ((Row*)(slots + first_row_slot))[change->slot];
      const float count = row.value + (float)change->amount;
      // As bits, a negative count is past both limits.
      if (__builtin_expect(bits_of(count) <= lesser(bits_of(row.bound), bits_of(WIDE_COUNT) - 1) && row.value < WIDE_COUNT, 1)) {
        slots[change->slot].wide = row.value = count;
        continue;
      }
      const Trajectory t = party.in_lane(lane);
      if (change_count(t, channel, *change, party.clock_in(lane), is_going)) party.renewals.add_dependents(t, change->slot);
      if (!is_going) break;
    }
    element(party.events, lane) += is_going;
    failed |= !is_going << lane;
  }
  return failed;
}

// As `follow_up`. Returns the lanes that need a careful step.
INLINE u32 follow_up(Party& party, u32 fired) {
  u32 leaving = 0;
  for (const u32 lane : SetLanes{party.model().watches.size ? fired : 0}) leaving |= changed_a_trigger(party.members[lane]) << lane;
  for (const u32 lane : SetLanes{party.model().readers.size ? fired & ~leaving : 0}) {
    const Trajectory t = party.members[lane];
    head_of(t).clock = party.clock_in(lane);
    derive(t, element(party.channels, lane), [&](i32 row) { party.renewals.add_dependents(t, row); });
    leaving |= !running(t) << lane;
  }
  return leaving;
}

// Lanes that need a careful step, before or after this one, are released.
INLINE void ordinary_step(Party& party) {
  Real rate = {};
  for (const u32 lane : SetLanes{party.lanes}) element(rate, lane) = total_bound(party.in_lane(lane));
  const Clock<Real> next = folded(advanced(folded(party.clock), party.draws.wait, reciprocal(rate)));
  Mask is_fine = (next.high < party.stop) & (rate >= SMALLEST_TOTAL) & (rate < (float)LARGEST_PROPENSITY);
  Random<Word> random = party.random;
  const Word groups = pick_groups(party, random, rate, is_fine);
  party.release(party.lanes & ~lanes_set(is_fine));

  const Target<Real> target = aim(rate, party.draws.pick, next_word(random));
  draw_next(party.draws, random);
  party.random = random;
  party.clock = next;
  const u32 firing = pick_channels(party, groups, target), failed = change_counts(party, firing);
  const u32 leaving = failed | follow_up(party, firing & ~failed);
  party.renewals.finish();
  party.release(leaving);
}
