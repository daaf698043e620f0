// A cell's entrants share their random numbers, so two of them have the same trajectories until their
// plans part. A core starts them in order. The earlier one leaves a copy of itself where they part, and
// the later one goes on from that. Where no copy is waiting it starts anew, with the same bits.
#pragma once

INLINE double last_sample_time(const Task& task) { return at(task.times, task.times.size - 1); }

// The first move at the time at which two candidates part, or else the first from the last sample on.
INLINE i32 parting_move(const Task& task, i64 first, i64 second) {
  i32 index = 0;
  for (; at(task.moves, index).time < last_sample_time(task); ++index) {
    const Move& move = at(task.moves, index);
    const i64 place = at(task.levers, move.lever).place;
    if (place < 0) continue;
    const double* values = task.candidates + (place * task.times.size + move.period) * task.value_stride;
    if (bits_of(values[first]) != bits_of(values[second])) break;
  }
  while (index && at(task.moves, index - 1).time == at(task.moves, index).time) --index;
  return index;
}

// Whether nothing that it has done lies at that time or later.
INLINE bool is_before(Trajectory t, double time) {
  const Head& head = head_of(t);
  const bool has_sampled = head.sample && at(task_of(t).times, head.sample - 1) >= time;
  return head.origin < time && !has_sampled && folded(head.clock).high < clock_after(time - head.origin).high;
}

INLINE void copy_trajectory(Trajectory to, Trajectory from) {
  head_of(to) = head_of(from);
  __builtin_memcpy(to.slots, from.slots, sizeof(Slot) * launch_of(from).slot_count);
}

// Where a trajectory's next child parts from it. The time is infinite if it has none.
struct Fork {
  i32 item;  // the child's
  double time;
};

// A family is some successive entrants of a cell. Each one's parent is the first of those before it from
// which it parts last.
class Forks {
  static constexpr i32 LARGEST_FAMILY = 32;

  struct Member {
    i64 candidate;
    i32 move;                       // at which it parts from its parent
    i32 first_child, next_sibling;  // in the order of their parting; 0 is none
    i64 next_move, due_moves;       // its own there; the first is negative until they are known
  };

  const Context& context;
  const Task& task = *(const Task*)context.task;
  const i32 length = (i32)context.launch.items_per_scenario, entrants = (i32)task.entrants_per_cell;
  const i32 family_size = task.draws > length ? 1 : lesser(lesser(LARGEST_FAMILY, entrants), WAITING_PLACES / length);
  const u32 place_mask = family_size > 1 ? ~0u >> leading_zeros((u32)(family_size * length - 1)) : 0;
  i32 first_item = 0, end_item = 0;  // of the family at hand
  Member members[LARGEST_FAMILY];

  __attribute__((noinline)) void gather_family(i32 item) {
    const i32 scenario = item / length, place = (i32)((context.launch.first_scenario + scenario) % entrants);
    const i32 begin = scenario - place % family_size, first = greater(begin, 0);
    const i32 count = lesser(lesser(begin + family_size, scenario - place + entrants), (i32)context.launch.items / length) - first;
    first_item = first * length, end_item = first_item + count * length;
    for (i32 i = 0; i < count; ++i) {
      Member& member = members[i] = {candidate_in(task, (i32)context.launch.first_scenario + first + i), -1, 0, 0, -1, 0};
      i32* link = nullptr;
      for (i32 earlier = 0; earlier < i; ++earlier)
        if (const i32 move = parting_move(task, members[earlier].candidate, member.candidate); move > member.move)
          member.move = move, link = &members[earlier].first_child;
      while (link && *link && members[*link].move <= member.move) link = &members[*link].next_sibling;
      if (link) member.next_sibling = *link, *link = i;
    }
  }

  Member& member_of(i32 item) {
    if (item < first_item || item >= end_item) gather_family(item);
    return members[(item - first_item) / length];
  }

  // From `item`, which is one of that member's. An equal plan parts just before the last sample.
  Fork fork_to(i32 child, const Member& member, i32 item) const {
    if (!child) return {0, infinity()};
    const double time = lesser(at(task.moves, members[child].move).time, last_sample_time(task));
    return {item + (child - (i32)(&member - members)) * length, time};
  }

  // Its copy is there if the head has its number.
  Trajectory waiting_place(i32 item) const { return trajectory_at(context, PLACES + (item & place_mask)); }

 public:
  explicit Forks(const Context& context) : context(context) {
    for (u32 item = 0; place_mask && !context.launch.tally->started && item <= place_mask; ++item) head_of(waiting_place(item)).item = -1;
  }

  // In place of the driver's `start`.
  void resume_or_start(Trajectory t, i32 item) const {
    if (place_mask && head_of(waiting_place(item)).item == item) copy_trajectory(t, waiting_place(item));
    else start(t, item);
  }

  Fork after(const Fork& fork) {
    const Member& child = member_of(fork.item);
    return fork_to(child.next_sibling, child, fork.item);
  }

  // The method's own steps may have passed some by.
  Fork first_ahead(Trajectory t) {
    if (!place_mask) return {0, infinity()};
    const Member& parent = member_of(head_of(t).item);
    Fork fork = fork_to(parent.first_child, parent, head_of(t).item);
    while (fork.item && !is_before(t, fork.time)) fork = after(fork);
    return fork;
  }

  // Leaves the child as it would be by now, had it started by itself. `update` gives a copy what the lane holds.
  template <class Update>
  void take(const Fork& fork, Trajectory parent, Update update) {
    if (fork.item < (i64)context.launch.tally->started) return;
    const Trajectory t = waiting_place(fork.item);
    copy_trajectory(t, parent);
    update(t);
    if (!running(t)) return;
    Head& head = head_of(t);
    Member& child = member_of(head.item = fork.item);
    result(t, 0) = infinity();
    for (i64 signal = 0; task.keeps_signals && signal < task.tracked.size; ++signal)
      for (i64 row = 1 + signal * task.times.size, left = head.sample; left; --left, ++row) result(t, row) = result(parent, row);
    spare(t, CANDIDATE) = child.candidate;
    if (child.next_move < 0) resume_moves(t, child.move), child.next_move = spare(t, NEXT_MOVE), child.due_moves = spare(t, DUE_MOVES);
    spare(t, NEXT_MOVE) = child.next_move, spare(t, DUE_MOVES) = child.due_moves;
    head.next_switch = next_input_time(t);
    set_stop(t);
  }
};
