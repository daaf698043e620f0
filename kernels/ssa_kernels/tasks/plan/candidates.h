// Makes the plans that the planner tries.
#pragma once
#include "runtime/arithmetic/random.h"
#include "tasks/plan/groups.h"

INLINE double random_value(const Space& space, const Lever& lever, Random<u32>& random) {
  if (lever.choices) return at(space.choices, lever.first_choice + next_below(random, (u32)lever.choices));
  return lesser(lever.low + (lever.high - lever.low) * next_uniform(random), lever.high);
}

// Periods that act after the horizon repeat the last one that acts within it.
INLINE void fill_tails(const Space& space, double* plan) {
  for (i64 i = 0; i < space.levers.size; ++i, plan += space.horizon)
    for (i64 period = at(space.levers, i).periods; period < space.horizon; ++period)
      plan[period] = plan[period - 1];
}

// Copies of each group's plan, with about `percent` of the values drawn anew. None is ever
// commanded, so they need not obey the limits. They lie as [cell][place in a plan][probe].
EXPORT void make_probes(const Search* search, i64 first_cell, i64 cells, const double* plans, i64 stage, i64 count,
                        i64 percent, i64 value_stride, double* candidates) {
  FOR_EACH(index, cells * count) {
    const i64 group = search->group_of[first_cell + index / count], size = plan_size(*search);
    Random<u32> random = seeded(~at(search->keys, group), (u64)stage << 32 | index % count);
    const double* plan = plans + group * size;
    double* probe = candidates + index / count * size * value_stride + index % count;
    for (i64 i = 0; i < search->levers.size; ++i) {
      const Lever lever = at(search->levers, i);
      for (i32 period = 0; period < (i32)search->horizon; ++period, ++plan, probe += value_stride) {
        const u64 if_redrawn = -(u64)(next_below(random, 100) < percent);  // no branch could be foreseen
        *probe = from_bits((bits_of(random_value(*search, lever, random)) & if_redrawn) | (bits_of(*plan) & ~if_redrawn));
      }
    }
  }
}

// Sets a run of periods to one value or, for a continuous lever, half the time shifts it a little.
// Runs tend to be early, since only the first period is acted on, and to be short.
INLINE void edit_run(const Space& space, double* plan, Random<u32>& random) {
  const u32 index = next_below(random, (u32)space.levers.size);
  const Lever& lever = at(space.levers, index);
  const u32 periods = (u32)lever.periods, first = next_below(random, 1 + next_below(random, periods));
  const u32 end = first + 1 + next_below(random, 1 + next_below(random, periods - first));
  const double value = random_value(space, lever, random);
  const bool shifts = !lever.choices && next_word(random) & 1;
  const double shift = 0.25 * (value - 0.5 * (lever.low + lever.high));
  double* values = plan + index * space.horizon;
  for (u32 period = first; period < end; ++period)
    values[period] = shifts ? lesser(greater(values[period] + shift, lever.low), lever.high) : value;
}

// Holds a lever at its further end for some first periods. A share can stay at 0 under every small
// change, and overshoot under the extreme plan.
INLINE void give_head_start(const Space& space, double* plan, Random<u32>& random) {
  const u32 index = next_below(random, (u32)space.levers.size);
  const Lever& lever = at(space.levers, index);
  double* values = plan + index * space.horizon;
  const double end = values[0] - lever.low < lever.high - values[0] ? lever.high : lever.low;
  for (u32 period = 1 + next_below(random, (u32)lever.periods); period; --period) values[period - 1] = end;
}

// The field of each cell's group: its leader, the plan before that, all levers low, all high, and then
// edits of those first two.
EXPORT void make_field(const Search* search, i64 first, i64 count, const double* leaders, const double* earlier,
                       i64 stage, i64 width, double* candidates) {
  FOR_PART(index) {
    const i64 group = search->group_of[index / width], place = index % width, size = plan_size(*search);
    const double* source = (place % 2 ? earlier : leaders) + group * size;
    double* plan = candidates + index * size;
    for (i64 i = 0; i < size; ++i) plan[i] = source[i];
    if (place == 2 || place == 3) {
      for (i64 i = 0; i < size; ++i) {
        const Lever& lever = at(search->levers, i / search->horizon);
        plan[i] = place == 2 ? lever.low : lever.high;
      }
    }
    Random<u32> random = seeded(~at(search->keys, group), (u64)stage << 32 | place);
    if (place > 3 && place <= 3 + search->head_starts) give_head_start(*search, plan, random);
    else if (place > 3)
      for (u32 edits = 1 + next_below(random, place < 16 ? 2 : 5); edits; --edits) edit_run(*search, plan, random);
    fill_tails(*search, plan);
    limit_plan(*search, histories_of(*search, group), plan);
  }
}
