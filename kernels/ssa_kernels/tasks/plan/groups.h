// A search decides for groups of cells: each cell alone or, for shared levers, each chamber. All that it
// knows stays on the device. Its kernels take the indices from `first` on, so that work can be cut up.
#pragma once
#include "tasks/plan/limits.h"

struct Search : Space {
  Array<i64> varied;   // each lever's place among all
  Array<i64> members;  // the cells, group by group
  Array<i64> starts;   // of each group's members, and then their end
  const i64* group_of;
  Array<i64> has_wish;
  Array<u64> keys;
  Array<History> histories;  // [group][lever], if any is limited
  const Wish* wishes;        // [cell][output]
  const double* previous;    // [cell][any lever]
  double* incumbents;        // [cell][any lever][period]: the best plans so far
  double* failing;           // 1 for a cell whose costs could rank no plan in the latest stage
  i64* voting;
  i64 all_levers;
};

#define FOR_PART(index) FOR_EACH(offset, count) if (const i64 index = first + offset; true)

INLINE i64 first_member(const Search& search, i64 group) { return at(search.members, at(search.starts, group)); }
INLINE const History* histories_of(const Search& search, i64 group) { return search.histories.data + group * search.levers.size; }

INLINE double& incumbent_value(const Search& search, i64 cell, i64 place) {
  const i64 lever = at(search.varied, place / search.horizon);
  return search.incumbents[(cell * search.all_levers + lever) * search.horizon + place % search.horizon];
}

struct Pair {
  double first, second;
};

struct Pooled {
  double first, second, voters;
};

// The means over a group's voters, or over all its cells if it has none.
template <class Values>
INLINE Pooled pooled(const Search& search, i64 group, Values values_of) {
  Pooled all = {}, voted = {};
  ROLLED for (i64 i = at(search.starts, group); i < at(search.starts, group + 1); ++i) {
    const Pair values = values_of(at(search.members, i));
    all = {all.first + values.first, all.second + values.second, all.voters + 1.0};
    if (search.voting[at(search.members, i)]) voted = {voted.first + values.first, voted.second + values.second, voted.voters + 1.0};
  }
  if (all.voters == 1.0) return all;
  if (!voted.voters) return {all.first / all.voters, all.second / all.voters, 1.0};
  return {voted.first / voted.voters, voted.second / voted.voters, voted.voters};
}

// A stage's outcomes are [cell][candidate][2], and the first of two is not finite where it failed.
// `entrants` are [group][width], or null for the first so many.
INLINE i64 candidate_of(const i64* entrants, i64 group, i64 width, i64 place) {
  return entrants ? entrants[group * width + place] : place;
}

INLINE bool has_failed(double outcome) { return !(magnitude(outcome) < infinity()); }

// For each group and entrant: how many of the cells with a wish fail under it.
EXPORT void count_failures(const Search* search, i64 first, i64 count, const double* outcomes, i64 cell_stride,
                           const i64* entrants, i64 width, i64 running, i64* failures) {
  FOR_PART(index) {
    const i64 group = index / running, candidate = candidate_of(entrants, group, width, index % running);
    failures[index] = 0;
    for (i64 i = at(search->starts, group); i < at(search->starts, group + 1); ++i) {
      const i64 cell = at(search->members, i);
      if (at(search->has_wish, cell) && has_failed(outcomes[cell * cell_stride + 2 * candidate])) ++failures[index];
    }
  }
}

// The voters are the cells with a wish that survive the plan which most of their group survive. One
// infinite cost would otherwise make every plan's mean the same. `failures` is null if each cell is alone.
EXPORT void choose_voters(const Search* search, i64 first, i64 count, const double* outcomes, i64 cell_stride,
                          const i64* entrants, i64 width, i64 running, const i64* failures) {
  FOR_PART(cell) {
    const i64 group = search->group_of[cell];
    const auto fails = [&](i64 place) { return has_failed(outcomes[cell * cell_stride + 2 * candidate_of(entrants, group, width, place)]); };
    i64 survived = 0;
    while (survived < running && fails(survived)) ++survived;
    i64 safest = failures || survived == running ? 0 : survived;
    for (i64 i = 1; failures && i < running && failures[group * running + safest]; ++i)
      if (failures[group * running + i] < failures[group * running + safest]) safest = i;
    search->voting[cell] = at(search->has_wish, cell) && !fails(safest);
    search->failing[cell] = survived == running || (at(search->has_wish, cell) && fails(safest));
  }
}

// Into two arrays of [group][place in a plan].
EXPORT void take_incumbents(const Search* search, i64 first, i64 count, double* plans, double* copies) {
  const i64 size = plan_size(*search);
  FOR_PART(index) plans[index] = copies[index] = incumbent_value(*search, first_member(*search, index / size), index % size);
}

// For each cell and place in a plan. `chosen` says which of the plans each group takes, or is null for its own.
EXPORT void adopt_plans(const Search* search, i64 first, i64 count, const double* plans, const i64* chosen) {
  const i64 size = plan_size(*search);
  FOR_PART(index) {
    const i64 group = search->group_of[index / size];
    incumbent_value(*search, index / size, index % size) = plans[(chosen ? chosen[group] : group) * size + index % size];
  }
}

EXPORT void copy_values(const double* values, i64 count, double* copies) {
  FOR_EACH(index, count) copies[index] = values[index];
}
