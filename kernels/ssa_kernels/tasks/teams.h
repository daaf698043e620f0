// A team shares out a row of values: it is eight threads of a GPU, or eight partial results on a core.
// Its sums have the same order on both.
#pragma once
#include "runtime/arithmetic/scalar.h"

constexpr int TEAM = 8;

#ifdef __CUDACC__
#define FOR_EACH_TEAM(index, count) FOR_EACH(thread, (count) * TEAM) if (const i64 index = thread / TEAM; true)
#define EACH_SHARED(index, count) SOMEWHAT_UNROLLED for (i32 index = threadIdx.x % TEAM; index < (count); index += TEAM)

// Every member gets the result.
template <class T, class Join>
INLINE T joined(T own, Join join) {
  const u32 members = ((1u << TEAM) - 1) << (threadIdx.x % 32 / TEAM * TEAM);
  UNROLL for (int by = TEAM / 2; by; by /= 2) own = join(own, __shfl_xor_sync(members, own, by));
  return own;
}

struct TeamSum {
  double own = 0.0;
};

template <class Term>
INLINE void add_terms(TeamSum& sum, i32 count, Term term) {
  EACH_SHARED(i, count) sum.own += term(i);
}

INLINE double total_of(TeamSum sum) {
  return joined(sum.own, [](double a, double b) { return a + b; });
}
#else
#define FOR_EACH_TEAM FOR_EACH
#define EACH_SHARED(index, count) for (i32 index = 0; index < (count); ++index)

struct TeamSum {
  double parts[TEAM] = {};
};

template <class Term>
INLINE void add_terms(TeamSum& sum, i64 count, Term term) {
  i64 first = 0;
  for (; first + TEAM <= count; first += TEAM)
    UNROLL for (int i = 0; i < TEAM; ++i) sum.parts[i] += term(first + i);
  UNROLL for (int i = 0; i < TEAM - 1; ++i)
    if (first + i < count) sum.parts[i] += term(first + i);
}

INLINE double total_of(TeamSum sum) {
  UNROLL for (int by = TEAM / 2; by; by /= 2)
    UNROLL for (int i = 0; i < by; ++i) sum.parts[i] += sum.parts[i + by];
  return sum.parts[0];
}
#endif

template <class Term>
INLINE double team_sum(i64 count, Term term) {
  TeamSum sum;
  add_terms(sum, count, term);
  return total_of(sum);
}
