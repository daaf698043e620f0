// A cell's entrants share their random numbers, so two of them have the same trajectories until their
// plans part. On a core, which starts them in order, the earlier one leaves a copy of itself there, and
// the later one goes on from that. Where no copy is waiting it starts anew, with the same bits.
#pragma once

// A family is up to this many successive entrants of a cell, whose trajectories fit the waiting places.
constexpr i32 FAMILY = 16;
constexpr int CHILD_BITS = 4;

INLINE i32 length_of(const Context& context) { return (i32)context.launch.items_per_scenario; }

INLINE i32 family_size(const Context& context) {
  const Task& task = *(const Task*)context.task;
  if (task.draws > length_of(context)) return 1;
  return greater(1, lesser(lesser(FAMILY, (i32)task.entrants_per_cell), WAITING_PLACES / length_of(context)));
}

// Where that item's copy waits, if the head there has its number.
INLINE Trajectory waiting_place(const Context& context, i32 item) {
  return trajectory_at(context, PLACES + (u32)item % (u32)(family_size(context) * length_of(context)));
}

INLINE void clear_waiting_places(const Context& context) {
  const i32 size = family_size(context);
  for (i32 item = 0; size > 1 && item < size * length_of(context); ++item) head_of(waiting_place(context, item)).item = -1;
}

// The first move at the time at which two candidates part, or else the one that ends the list.
INLINE i32 parting_move(const Task& task, i64 first, i64 second) {
  i32 index = 0;
  for (; index < task.moves.size - 1; ++index) {
    const Move& move = at(task.moves, index);
    const i64 place = at(task.levers, move.lever).place;
    if (place < 0) continue;
    const double* values = task.candidates + place * task.times.size + move.period;
    if (bits_of(values[first]) != bits_of(values[second])) break;
  }
  while (index && at(task.moves, index - 1).time == at(task.moves, index).time) --index;
  return index;
}

// An entrant's parent is the first of those before it from which it parts last.
struct Family {
  i32 first = 0, end = 0;  // among the chunk's scenarios
  u64 children[FAMILY];    // for each: how far after it they come, from the lowest bits, in the order of their parting

  // Out of line, as it is seldom needed.
  __attribute__((noinline)) void gather(const Context& context, i32 scenario) {
    const Task& task = *(const Task*)context.task;
    const i32 size = family_size(context), each = (i32)task.entrants_per_cell;
    const i32 place = (i32)((context.launch.first_scenario + scenario) % each), begin = scenario - place % size;
    first = greater(begin, 0);
    end = lesser(lesser(begin + size, scenario - place + each), (i32)context.launch.items / length_of(context));
    i64 candidates[FAMILY];
    i32 parents[FAMILY] = {}, moves[FAMILY];
    for (i32 i = 0; i < end - first; ++i) {
      candidates[i] = candidate_in(task, (i32)context.launch.first_scenario + first + i);
      children[i] = 0, moves[i] = -1;
      for (i32 earlier = 0; earlier < i; ++earlier)
        if (const i32 move = parting_move(task, candidates[earlier], candidates[i]); move > moves[i]) moves[i] = move, parents[i] = earlier;
    }
    for (i32 left = end - first - 1; left > 0; --left) {
      i32 last = 0;
      for (i32 i = 1; i < end - first; ++i) last = moves[i] > moves[last] ? i : last;
      children[parents[last]] = children[parents[last]] << CHILD_BITS | (last - parents[last]);
      moves[last] = -1;
    }
  }

  u64 children_of(const Context& context, i32 scenario) {
    if (scenario < first || scenario >= end) gather(context, scenario);
    return children[scenario - first];
  }
};

// What a trajectory's next child is, and when it parts from it.
struct Fork {
  i32 item, move;
  i64 candidate;
  double time;
};

// Takes the child off the trajectory's list. An equal plan parts just before the last sample.
INLINE Fork next_fork(Trajectory t) {
  const Task& task = task_of(t);
  const i32 after = spare(t, CHILDREN) & ((1 << CHILD_BITS) - 1);
  if (!after) return {0, 0, 0, infinity()};
  const i64 candidate = candidate_in(task, (i32)scenario_of(t) + after);
  const i32 move = parting_move(task, spare(t, CANDIDATE), candidate);
  return {head_of(t).item + after * length_of(context_of(t)), move, candidate, lesser(at(task.moves, move).time, end_time(t))};
}

INLINE void drop_child(Trajectory t) { spare(t, CHILDREN) = (u64)spare(t, CHILDREN) >> CHILD_BITS; }

// Whether nothing that it has done lies at that time or later.
INLINE bool is_before(Trajectory t, double time) {
  const Head& head = head_of(t);
  const bool has_sampled = head.sample && at(task_of(t).times, head.sample - 1) >= time;
  return head.origin < time && !has_sampled && folded(head.clock).high < clock_after(time - head.origin).high;
}

// The method's own steps pass forks by.
INLINE Fork first_fork_ahead(Trajectory t) {
  for (;; drop_child(t))
    if (const Fork fork = next_fork(t); !fork.item || is_before(t, fork.time)) return fork;
}

INLINE void copy_trajectory(Trajectory to, Trajectory from) {
  head_of(to) = head_of(from);
  __builtin_memcpy(to.slots, from.slots, sizeof(Slot) * launch_of(from).slot_count);
}

// Turns a copy of `parent` into its child, as that would be by now had it started by itself.
INLINE void become_child(Trajectory t, Trajectory parent, const Fork& fork) {
  const Task& task = task_of(t);
  Head& head = head_of(t);
  head.item = fork.item;
  spare(t, CANDIDATE) = fork.candidate;
  result(t, 0) = infinity();
  for (i64 signal = 0; task.keeps_signals && signal < task.tracked.size; ++signal)
    for (i64 row = 1 + signal * task.times.size, left = head.sample; left; --left, ++row) result(t, row) = result(parent, row);
  resume_moves(t, fork.move);
  head.next_switch = next_input_time(t);
  set_stop(t);
}

// As the driver's `fill`, for a place that is idle.
INLINE void fill_from_forks(Trajectory t, Family& family) {
  const Context& context = context_of(t);
  const Launch& launch = context.launch;
  const bool has_forks = family_size(context) > 1;
  while (!running(t) && (i64)launch.tally->started < launch.items) {
    const i32 item = (i32)launch.tally->started++;
    if (has_forks && head_of(waiting_place(context, item)).item == item) copy_trajectory(t, waiting_place(context, item));
    else start(t, item);
    if (has_forks) spare(t, CHILDREN) = family.children_of(context, item / length_of(context));
    if (!running(t)) return retire(t);
  }
}
