// An exact method for large networks, driven by tables, whose cost a reaction is about the
// logarithm of the number of species.
//
// Mass-action channels are grouped under one reactant, their owner. A group's weight is the owner's
// count times the group's rate, and a tree of sums over the weights chooses a group. The other
// reactant, the partner, is the one with more channels. It enters the rate by an upper bound on its
// count, so most of its changes update nothing. The choice within a group uses true counts, and one
// that lands in the slack fires nothing: this thinning is exact for any bounds that hold.
// A channel with any other law is a group of its own, recomputed when one of its species changes.
//
// Every sum in the tree is recomputed from its four children, so none drifts.
#pragma once
#define CPU_RUNNER "runtime/devices/stepwise.h"
#define GPU_RUNNER CPU_RUNNER
constexpr bool INTERLEAVES_SLOTS = false, MAY_HAVE_EVENTS = true;
#include "runtime/trajectory/timeline.h"

// The propensity of a term's channel is its coefficient times the counts of its group's owner and
// of its partner, where it has them.
enum Pairing { ALONE, OTHER, SELF_LESS_ONE, SELF_IF_TWO, GENERAL };

struct Term {
  i32 channel, coefficient, pairing, partner;
};

struct Group {
  i32 owner, first_term, end_term;
};

struct Dependent {
  i32 group, term;
};

// What to update when a species changes: ranges of groups, of `partnered` and of `general`.
struct Influence {
  i32 first_owned, first_partnered, first_general;
};

struct Tables : Model {
  Array<Term> terms;
  Array<Group> groups;
  Array<Influence> influences;
  Array<Dependent> partnered;
  Array<i32> general;
  i64 first_bound_slot, first_rate_slot, first_tree_slot, first_leaf;
};

INLINE double& bound_of(Trajectory t, i32 species) {
  return slot(t, tables_of(t).first_bound_slot + species);
}

INLINE double& rate_of(Trajectory t, i32 group) { return slot(t, tables_of(t).first_rate_slot + group); }

// The root is node 0, and the children of n are 4n + 1 to 4n + 4: one aligned 32-byte sector.
INLINE double* tree_of(Trajectory t) { return &slot(t, tables_of(t).first_tree_slot); }

struct alignas(16) Siblings {
  double first, second, third, fourth;
};

INLINE Siblings children_of(const double* tree, i32 node) {
#ifdef __CUDACC__
  return *(const Siblings*)(tree + 4 * node + 1);
#else
  return {tree[4 * node + 1], tree[4 * node + 2], tree[4 * node + 3], tree[4 * node + 4]};
#endif
}

INLINE double sum_of(Siblings s) { return (s.first + s.second) + (s.third + s.fourth); }

INLINE double with_slack(double count) { return count + round_down(count * 0.0625); }

INLINE double partner_factor(i32 pairing, double count) {
  if (pairing == SELF_LESS_ONE) return greater(count - 1.0, 0.0);
  return pairing == SELF_IF_TWO && count < 2.0 ? 0.0 : count;
}

INLINE double coefficient_of(Trajectory t, const Term& term) {
  return operand(t, tables_of(t).literals.data, term.coefficient);
}

// A term's part of its group's rate, if counts were as in the slots from `first_slot` on.
INLINE double term_rate(Trajectory t, const Term& term, i64 first_slot) {
  const double coefficient = coefficient_of(t, term);
  if (term.pairing == ALONE) return coefficient;
  return coefficient * partner_factor(term.pairing, slot(t, first_slot + term.partner));
}

INLINE double weight_of(Trajectory t, i32 group) {
  const i32 owner = at(tables_of(t).groups, group).owner;
  return owner < 0 ? rate_of(t, group) : slot(t, owner) * rate_of(t, group);
}

INLINE void reweigh(Trajectory t, i32 group) {
  double* tree = tree_of(t);
  i32 node = (i32)tables_of(t).first_leaf + group;
  const double weight = weight_of(t, group);
  if (tree[node] == weight) return;
  tree[node] = weight;
  while (node) {
    node = (node - 1) >> 2;
    tree[node] = sum_of(children_of(tree, node));
  }
}

OUTLINE void compute_rate(Trajectory t, i32 index) {
  const Tables& model = tables_of(t);
  const Group group = at(model.groups, index);
  double rate = 0.0;
  ROLLED for (i32 i = group.first_term; i < group.end_term; ++i) {
    const Term term = at(model.terms, i);
    if (term.pairing == GENERAL) {
      rate = checked_law(t, term.channel, evaluate(t, at(model.laws, term.channel), head_of(t).origin));
    } else {
      checked_law(t, term.channel, coefficient_of(t, term));
      rate += term_rate(t, term, model.first_bound_slot);
    }
  }
  rate_of(t, index) = rate;
}

INLINE void reset_method(Trajectory t) {
  const Tables& model = tables_of(t);
  ROLLED for (i32 i = 0; i + 1 < model.influences.size; ++i) bound_of(t, i) = with_slack(slot(t, i));
  double* tree = tree_of(t);
  ROLLED for (i32 leaf = 0; leaf <= 3 * model.first_leaf; ++leaf) {
    if (leaf < model.groups.size) compute_rate(t, leaf);
    tree[model.first_leaf + leaf] = leaf < model.groups.size ? weight_of(t, leaf) : 0.0;
  }
  ROLLED for (i32 node = (i32)model.first_leaf - 1; node >= 0; --node)
    tree[node] = sum_of(children_of(tree, node));
}

INLINE double total_propensity(Trajectory t) {
  const double* tree = tree_of(t);
  if (tree[0] < LARGEST_PROPENSITY) return tree[0];
  const Tables& model = tables_of(t);
  const double* leaves = tree + model.first_leaf;
  i32 heaviest = 0;
  ROLLED for (i32 i = 1; i < model.groups.size; ++i)
    if (leaves[i] > leaves[heaviest]) heaviest = i;
  return checked_law(t, at(model.terms, at(model.groups, heaviest).first_term).channel, tree[0]);
}

// Returns a leaf, and leaves in `target` how far into that leaf's weight it fell.
INLINE i32 descend(Trajectory t, double& target) {
  const double* tree = tree_of(t);
  const i32 first_leaf = (i32)tables_of(t).first_leaf;
  i32 node = 0;
  while (node < first_leaf) {
    const Siblings s = children_of(tree, node);
    const double two = s.first + s.second;
    const double before[4] = {0.0, s.first, two, two + s.third};
    const i32 child = (target >= before[1]) + (target >= before[2]) + (target >= before[3]);
#ifdef __CUDACC__  // an indexed array would live in memory here, and selecting would branch on a CPU
    target -= child < 2 ? (child ? before[1] : 0.0) : (child == 2 ? before[2] : before[3]);
#else
    target -= before[child];
#endif
    node = 4 * node + 1 + child;
  }
  return node - first_leaf;
}

// After a miss: lowers the bound in whose slack the target fell, if any, and renews the rate.
OUTLINE void tighten(Trajectory t, i32 index, double owners, double target) {
  const Tables& model = tables_of(t);
  const Group group = at(model.groups, index);
  ROLLED for (i32 i = group.first_term; i < group.end_term && target >= 0.0; ++i) {
    const Term term = at(model.terms, i);
    target -= owners * (term_rate(t, term, model.first_bound_slot) - term_rate(t, term, 0));
    if (target < 0.0)
      bound_of(t, term.partner) = lesser(bound_of(t, term.partner), with_slack(slot(t, term.partner)));
  }
  compute_rate(t, index);
  reweigh(t, index);
}

// Rates only grow here. Rounding may leave them a few ulps off until the next miss renews them.
OUTLINE void raise_bound(Trajectory t, i32 species, i32 first, i32 end) {
  const Tables& model = tables_of(t);
  const double old = bound_of(t, species), raised = with_slack(slot(t, species));
  bound_of(t, species) = raised;
  ROLLED for (i32 i = first; i < end; ++i) {
    const Dependent dependent = at(model.partnered, i);
    const Term term = at(model.terms, dependent.term);
    rate_of(t, dependent.group) += coefficient_of(t, term) * (partner_factor(term.pairing, raised) -
                                                              partner_factor(term.pairing, old));
    reweigh(t, dependent.group);
  }
}

INLINE void propagate(Trajectory t, i32 species) {
  const Tables& model = tables_of(t);
  const Influence first = at(model.influences, species), end = at(model.influences, species + 1);
  if (first.first_partnered < end.first_partnered && slot(t, species) > bound_of(t, species))
    raise_bound(t, species, first.first_partnered, end.first_partnered);
  ROLLED for (i32 group = first.first_owned; group < end.first_owned; ++group) reweigh(t, group);
  ROLLED for (i32 i = first.first_general; i < end.first_general; ++i) {
    compute_rate(t, at(model.general, i));
    reweigh(t, at(model.general, i));
  }
}

INLINE void fire_reaction(Trajectory t, double total) {
  const Tables& model = tables_of(t);
  double target = total * next_uniform(head_of(t).random);
  const i32 index = descend(t, target);
  // Rounding can lead to an empty leaf, once in 1e16 steps. Nothing fires then.
  if (tree_of(t)[model.first_leaf + index] == 0.0) return;
  const Group group = at(model.groups, index);
  i32 chosen = group.first_term;
  if (group.owner >= 0) {
    const double owners = slot(t, group.owner);
    ROLLED for (; chosen < group.end_term; ++chosen)
      if ((target -= owners * term_rate(t, at(model.terms, chosen), 0)) < 0.0) break;
    if (chosen == group.end_term) return tighten(t, index, owners, target);
  }
  const i32 channel = at(model.terms, chosen).channel;
  if (is_thinned(t, channel) && !is_kept(t, channel, evaluate(t, at(model.thinned, channel).bound, 0.0))) return;
  apply_channel(t, channel);
  // Laws may read switched values only after the switch that this reaction causes.
  if (!running(t) || model.times_move || reaction_changed_a_trigger(t)) return;
  const i32 end = at(model.first_change, channel + 1);
  ROLLED for (i32 i = at(model.first_change, channel); i < end; ++i)
    propagate(t, at(model.changes, i).slot);
}
