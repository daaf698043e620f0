// An exact method for large networks, driven by tables, whose cost a reaction is about the
// logarithm of the number of channels. It is a rejection method, like the one known as RSSA,
// with bounds that are only tightened when they cause a miss.
//
// Every law is the product of three rows: a constant, and two that are each a count, the number 1, or
// a value derived from counts. A row has its value and an upper bound. Eight channels make a group,
// whose weight is the sum of their laws at the bounds, and an eight-way tree picks a group.
// A reaction that leaves its counts within their bounds updates nothing else. One that passes a
// bound raises it, and renews the groups that have that row. A target that lands between a law and
// its bound fires nothing, and tightens the bound. This thinning is exact for any bounds that hold.
//
// Every weight and sum is recomputed from its parts, so none drifts.
#pragma once
#define CPU_RUNNER "methods/grouped/vector.h"
#define GPU_RUNNER "methods/grouped/warp.cuh"
constexpr bool MAY_HAVE_EVENTS = true;
#include "methods/counts.h"
#include "methods/picking.h"
#include "runtime/trajectory/timeline.h"

constexpr int FAN = 8, ROW_BITS = 21;

// Whether each thread of a GPU has its trajectory in one piece. INTERLEAVES_SLOTS is generated.
#ifdef __CUDACC__
constexpr bool LIES_APART = !INTERLEAVES_SLOTS;
#else
constexpr bool LIES_APART = false;
#endif

// X - 1, or X if it is at least 2, for a reaction between two X; or a whole law of any other form.
enum Form { LESS_ONE, IF_TWO, GENERAL };

struct Derived {
  i32 form, source;  // a species, or for GENERAL a channel
};

struct Coefficient {
  i32 operand, channel;
};

// A group with a term that has some row. Its weight does not depend on that row while the guard is 0.
struct Dependent {
  i32 group, guard;
};

// The rows are the species, the derived values and the coefficients, of which one is 1.
struct Tables : Model {
  Array<u64> terms;  // three rows for each place in each group
  Array<i32> channels;
  Array<Derived> derived;
  Array<Coefficient> coefficients;
  Array<i32> first_dependent;  // for each row but the coefficients
  Array<Dependent> dependents;
  Array<i32> first_reader, readers;  // for each species, its derived values
  i64 species, groups, nodes, first_leaf, first_row_slot, first_node_slot;
  i64 steps_read_slots;  // for a trigger, or a law of any form
};

struct alignas(8) Row {
  float value, bound;
};

template <class T>
struct alignas(INTERLEAVE > 1 || LIES_APART ? 16 : 8) Eight {
  T each[FAN];
};

// The root is node 0, the children of n are 8n + 1 to 8n + 8, and group g is child `first_leaf` + g.
// A node shares 2^31 chances among its children, each with at least its weight's share. `ends` has
// where those of the first seven end, and then the bits of the node's own weight.
struct Node {
  Eight<u32> ends;
  Eight<float> weights;
};

constexpr u32 CHANCES = 1u << 31;
// More than all rounding in a node.
constexpr float NODE_PADDING = 0x1.00001p0f;
constexpr float LARGEST_SHARE = 0x1.fffffep-1f;

INLINE Row& row_of(Trajectory t, u32 row) { return ((Row*)&slot(t, tables_of(t).first_row_slot))[(i64)row * INTERLEAVE]; }
INLINE Node& node_of(Trajectory t, i32 node) { return slots_in_a_row<Node>(t, tables_of(t).first_node_slot, FAN)[(i64)node * INTERLEAVE]; }

INLINE u32 factor(u64 term, int which) { return (u32)(term >> which * ROW_BITS) & ((1 << ROW_BITS) - 1); }

INLINE Eight<float> bounds_in(Trajectory t, i32 group) {
  Eight<float> bounds;
  UNROLL for (int i = 0; i < FAN; ++i) {
    const u64 term = at(tables_of(t).terms, FAN * group + i);
    bounds.each[i] = row_of(t, factor(term, 2)).bound * (row_of(t, factor(term, 0)).bound * row_of(t, factor(term, 1)).bound);
  }
  return bounds;
}

INLINE Eight<float> summed(Eight<float> weights) {
  UNROLL for (int i = 1; i < FAN; ++i) weights.each[i] = padded_sum(weights.each[i - 1], weights.each[i]);
  return weights;
}

// Returns the parent.
INLINE i32 set_weight(Trajectory t, i32 child, float weight) {
  node_of(t, (child - 1) >> 3).weights.each[(child - 1) & 7] = weight;
  return (child - 1) >> 3;
}

INLINE i32 renew_group(Trajectory t, i32 group) {
  return set_weight(t, (i32)tables_of(t).first_leaf + group, summed(bounds_in(t, group)).each[FAN - 1] * NODE_PADDING);
}

INLINE float node_weight(const float* w) {
  const float sum = ((w[0] + w[1]) + (w[2] + w[3])) + ((w[4] + w[5]) + (w[6] + w[7]));
  return sum > 0.0f ? greater(sum, 0x1p-120f) * NODE_PADDING : 0.0f;
}

INLINE float share_per_weight(float weight) { return reciprocal(lesser(greater(weight, 0x1p-120f), 0x1p120f)); }

// Returns the parent, or -1 for the root.
INLINE i32 renew_node(Trajectory t, i32 index) {
  Node& node = node_of(t, index);
  const Eight<float> weights = node.weights;
  const float* w = weights.each;
  const float weight = node_weight(w), scale = share_per_weight(weight);
  Eight<u32> ends;
  UNROLL for (int i = 0; i < FAN - 1; ++i) ends.each[i] = (i ? ends.each[i - 1] : 0) + (i32)(lesser(w[i] * scale, LARGEST_SHARE) * CHANCES) + (w[i] > 0.0f);
  ends.each[FAN - 1] = bits_of(weight);
  node.ends = ends;
  return index ? set_weight(t, index, weight * NODE_PADDING) : -1;
}

INLINE void renew_ancestors(Trajectory t, i32 node) {
  ROLLED while (node >= 0) node = renew_node(t, node);
}

INLINE float slack(float value) { return value < 4.0f ? 0.0f : lesser(0.25f * value, fused(value, 0x1p-5f, 8.0f)); }

// Dependents are in order, so those of one node come together.
OUTLINE void renew_dependents(Trajectory t, i32 row) {
  const Tables& model = tables_of(t);
  const i32 end = at(model.first_dependent, row + 1);
  i32 stale = -1;
  ROLLED for (i32 i = at(model.first_dependent, row); i < end; ++i) {
    const Dependent dependent = at(model.dependents, i);
    if (row_of(t, dependent.guard).bound == 0.0f) continue;
    const i32 node = renew_group(t, dependent.group);
    if (node != stale) renew_ancestors(t, stale);
    stale = node;
  }
  renew_ancestors(t, stale);
}

// True if that raised its bound, after which its dependents must be renewed.
INLINE bool set_value(Row& row, float bound, float value) {
  if (value > bound) return row = {value, value + slack(value)}, true;
  row.value = value;
  return false;
}

OUTLINE float general_law(Trajectory t, i32 channel) {
  return (float)checked_law(t, channel, evaluate(t, at(model_of(t).laws, channel), head_of(t).origin));
}

INLINE float derived_value(Trajectory t, i32 index) {
  const Derived derived = at(tables_of(t).derived, index);
  if (derived.form == GENERAL) return general_law(t, derived.source);
  const float count = row_of(t, derived.source).value;
  return count < 2.0f ? 0.0f : derived.form == LESS_ONE ? count - 1.0f : count;
}

// After all of a channel's counts have changed. `raised` is told of each row whose bound rose.
template <class Raised>
INLINE void derive(Trajectory t, i32 channel, Raised raised) {
  const Tables& model = tables_of(t);
  ROLLED for (i32 i = at(model.first_change, channel); i < at(model.first_change, channel + 1); ++i) {
    const i32 species = at(model.changes, i).slot, end = at(model.first_reader, species + 1);
    ROLLED for (i32 reader = at(model.first_reader, species); reader < end; ++reader) {
      const i32 index = at(model.readers, reader);
      Row& row = row_of(t, model.species + index);
      if (set_value(row, row.bound, derived_value(t, index))) raised(model.species + index);
    }
  }
}

INLINE void reset_method(Trajectory t) {
  const Tables& model = tables_of(t);
  i32 row = 0;
  const auto add = [&](float value) { row_of(t, row++) = {value, value + slack(value)}; };
  SOMEWHAT_UNROLLED for (i32 i = 0; i < model.species; ++i) add((float)slot(t, i));
  ROLLED for (i32 i = 0; i < model.derived.size; ++i) add(derived_value(t, i));
  ROLLED for (i32 i = 0; i < model.coefficients.size; ++i) {
    const Coefficient coefficient = at(model.coefficients, i);
    const float value = (float)checked_law(t, coefficient.channel, operand(t, model.literals.data, coefficient.operand)) + 0.0f;
    row_of(t, row++) = {value, value};
  }
  ROLLED for (i32 child = greater(model.nodes, model.first_leaf + model.groups); child <= FAN * model.nodes; ++child) set_weight(t, child, 0.0f);
  ROLLED for (i32 child = model.nodes; child < model.first_leaf; ++child) set_weight(t, child, 0.0f);
  ROLLED for (i32 group = 0; group < model.groups; ++group) renew_group(t, group);
  ROLLED for (i32 node = model.nodes - 1; node >= 0; --node) renew_node(t, node);
}

INLINE float total_bound(Trajectory t) { return from_bits(node_of(t, 0).ends.each[FAN - 1]); }

OUTLINE i32 heaviest_channel(Trajectory t) {
  i32 heaviest = 0;
  float most = 0.0f;
  ROLLED for (i32 group = 0; group < tables_of(t).groups; ++group) {
    const Eight<float> bounds = bounds_in(t, group);
    UNROLL for (int i = 0; i < FAN; ++i)
      if (bounds.each[i] > most) most = bounds.each[i], heaviest = FAN * group + i;
  }
  return at(tables_of(t).channels, heaviest);
}

INLINE double total_propensity(Trajectory t) {
  const double total = total_bound(t);
  return total < LARGEST_PROPENSITY ? total : checked_law(t, heaviest_channel(t), total);
}

// How many of the first seven the target has reached, and the last of those or else 0.
template <class T>
INLINE i32 child_at(const Eight<T>& ends, T target, T& before) {
  i32 child = 0;
#ifdef __CUDACC__
  before = 0;
  locate<FAN - 1>(ends.each, target, child, before);
#else  // selecting would branch here
  UNROLL for (int i = 0; i < FAN - 1; ++i) child += reinterpret<u32>(ends.each[i]) <= reinterpret<u32>(target);
  before = reinterpret<T>(reinterpret<u32>(ends.each[(child - 1) & 7]) & -(child > 0));
#endif
  return child;
}

// Returns a group, and turns `rate` from the root's into the rate at which that group is picked.
INLINE i32 pick_group(Trajectory t, Random<u32>& random, float& rate) {
  i32 index = 0;
  ROLLED do {
    const Eight<u32>& ends = node_of(t, index).ends;
    u32 before;
    const i32 child = child_at(ends, next_word(random) >> 1, before);
    const u32 end = ends.each[child];
    rate *= (float)((child == FAN - 1 ? CHANCES : end) - before) * (1.0f / CHANCES);
    index = FAN * index + 1 + child;
  } while (index < (i32)tables_of(t).nodes);
  return index - (i32)tables_of(t).first_leaf;
}

// Whether an offset into a term's bound is also within its law.
INLINE bool is_hit(Trajectory t, u64 term, float offset) {
  return offset < row_of(t, factor(term, 2)).value * (row_of(t, factor(term, 0)).value * row_of(t, factor(term, 1)).value);
}

// The row in whose slack it fell otherwise.
INLINE i32 loose_row(Trajectory t, u64 term, float offset) {
  return factor(term, offset < row_of(t, factor(term, 2)).value * (row_of(t, factor(term, 0)).value * row_of(t, factor(term, 1)).bound));
}

// Tightens the bound that caused a miss, and says whether the group is to be renewed. `loose` is negative
// if the target fell past the group's sum, whose weight then dates from bounds that have been tightened since.
INLINE bool tighten(Trajectory t, i32 loose) {
  if (loose < 0) return true;
  Row& row = row_of(t, loose);
  const float spare = slack(row.value);
  if (!(row.bound > fused(spare, 2.0f, row.value))) return false;
  row.bound = row.value + spare;
  return true;
}

OUTLINE void learn_from_miss(Trajectory t, i32 group, i32 loose) {
  if (tighten(t, loose)) renew_ancestors(t, renew_group(t, group));
}

// The channel that is to fire, or -1 for a miss, of which `learn` is told as `learn_from_miss` would be.
template <class Learn>
INLINE i32 pick_channel(Trajectory t, float rate, u32 pick, Random<u32>& random, Learn learn) {
  const Tables& model = tables_of(t);
  const i32 group = pick_group(t, random, rate);
  if ((u32)group >= (u32)model.groups) return -1;
  const Target<float> target = aim(rate, pick, next_word(random));
  const Eight<float> sums = summed(bounds_in(t, group));
  float before;
  const i32 place = FAN * group + child_at(sums, target.high, before), channel = at(model.channels, place);
  const float offset = offset_from(target, before);
  const u64 term = at(model.terms, place);
  if (is_hit(t, term, offset)) return channel;
  const i32 loose = loose_row(t, term, offset);
  learn(t, group, target.high < sums.each[FAN - 1] ? loose : -1);
  return -1;
}

// Laws may read switched values only after the switch that a reaction causes.
INLINE bool causes_a_switch(Trajectory t) { return model_of(t).times_move || reaction_changed_a_trigger(t); }

INLINE void fire_reaction(Trajectory t, double total) {
  const Tables& model = tables_of(t);
  const i32 channel = pick_channel(t, (float)total, head_of(t).draws.pick, head_of(t).random, learn_from_miss);
  if (channel < 0) return;
  if (is_thinned(t, channel) && !is_kept(t, channel, evaluate(t, at(model.thinned, channel).bound, 0.0))) return;
  apply_channel(t, channel);
  if (!running(t) || causes_a_switch(t)) return;
  ROLLED for (i32 i = at(model.first_change, channel); i < at(model.first_change, channel + 1); ++i) {
    const i32 species = at(model.changes, i).slot;
    Row& row = row_of(t, species);
    if (set_value(row, row.bound, (float)slot(t, species))) renew_dependents(t, species);
  }
  derive(t, channel, [t](i32 row) { renew_dependents(t, row); });
}
