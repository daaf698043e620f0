// Renews groups of several trajectories on a CPU core, and then their trees a level at a time. Going up
// one tree, each node would wait for the one below. Weights depend only on the final bounds, so the
// bits are those of renewing each group at once.
#pragma once

// As `renew_node`, in fewer instructions. It is slower right after one of the weights was stored.
INLINE i32 renew_node_by_fours(Trajectory t, i32 index) {
  typedef float Floats __attribute__((vector_size(16), aligned(4)));
  typedef i32 Wholes __attribute__((vector_size(16)));
  typedef u32 Words __attribute__((vector_size(16), aligned(4)));
  Node& node = node_of(t, index);
  const float weight = node_weight(node.weights.each), scale = share_per_weight(weight);
  Words ends = {};
  UNROLL for (int i = 0; i < FAN; i += 4) {
    const Floats weights = *(const Floats*)(node.weights.each + i), shares = lesser(weights * scale, splat<Floats>(LARGEST_SHARE));
    Words sums = (Words)__builtin_convertvector(shares * (float)CHANCES, Wholes) - (Words)(weights > 0.0f);
    sums += Words{0, sums[0], sums[1], sums[2]};
    sums += Words{0, 0, sums[0], sums[1]};
    *(Words*)(node.ends.each + i) = ends = sums + ends[3];
  }
  node.ends.each[FAN - 1] = bits_of(weight);
  return index ? set_weight(t, index, weight * NODE_PADDING) : -1;
}

class Renewals {
  static constexpr u32 MOST = 8 * LANES;

  struct Stale {
    Slot* slots;
    i32 index;  // a group, and later each node above it
  };

  const Context& context;
  Stale stale[MOST];
  u32 count = 0;

  Trajectory owner(Stale each) const { return {&context, nullptr, each.slots}; }

  // Those with the same parent come together, and one of them is enough.
  struct Parents {
    Stale* next;
    Stale last = {};

    void add(Slot* slots, i32 node) {
      *next = {slots, node};
      next += (slots != last.slots) | (node != last.index);
      last = {slots, node};
    }
  };

 public:
  explicit Renewals(const Context& context) : context(context) {}

  __attribute__((always_inline)) void add_if(bool is_due, Trajectory t, i32 group) {
    stale[count] = {t.slots, group};
    if ((count += is_due) == MOST) finish();
  }

  __attribute__((always_inline)) void add_dependents(Trajectory t, i32 row) {
    const Tables& model = tables_of(t);
    const i32 end = at(model.first_dependent, row + 1);
    for (i32 i = at(model.first_dependent, row); i < end; ++i) {
      const Dependent dependent = at(model.dependents, i);
      add_if(row_of(t, dependent.guard).bound != 0.0f, t, dependent.group);
    }
  }

  // All groups are equally deep, so the list always holds nodes of one level.
  __attribute__((noinline)) void finish() {
    Parents parents = {stale};
    for (u32 i = 0, groups = count; i < groups; ++i) parents.add(stale[i].slots, renew_group(owner(stale[i]), stale[i].index));
    while (parents.next != stale && stale[0].index >= 0) {
      const u32 nodes = parents.next - stale;
      parents = {stale};
      for (u32 i = 0; i < nodes; ++i) parents.add(stale[i].slots, renew_node_by_fours(owner(stale[i]), stale[i].index));
    }
    count = 0;
  }
};
