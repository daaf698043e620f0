// The mean, the standard deviation and the quantiles of rows of values.
#pragma once
#include "tasks/teams.h"

// Integers that order as the values do, since Orin compares float64 slowly. It is its own inverse.
INLINE i64 ordered(i64 bits) { return bits ^ (i64)((u64)(bits >> 63) >> 1); }

#ifdef __CUDACC__
// Bisection, in which each end moves on to the nearest key. A team only reads the keys that it wrote.
INLINE i64 key_of_rank(const i64* keys, i32 length, i64, i64 rank) {
  constexpr i64 MOST = ~0ull >> 1;
  i64 low = ~MOST, high = MOST;
  ROLLED while (low < high) {
    const i64 middle = low + (i64)(((u64)high - (u64)low) / 2);
    i64 below = ~MOST, above = MOST;
    i32 count = 0;
    EACH_SHARED(i, length) {
      if (keys[i] <= middle) below = greater(below, keys[i]), ++count;
      else above = lesser(above, keys[i]);
    }
    if (joined(count, [](i32 a, i32 b) { return a + b; }) > rank) high = joined(below, [](i64 a, i64 b) { return greater(a, b); });
    else low = joined(above, [](i64 a, i64 b) { return lesser(a, b); });
  }
  return low;
}
#else
// Hoare's selection: puts the key of that rank in its place, with no larger one before it. Those before
// `low` are in their places already.
INLINE i64 key_of_rank(i64* keys, i32 length, i64 low, i64 rank) {
  for (i64 high = length - 1; low < high;) {
    const i64 pivot = keys[rank];
    i64 i = low, j = high;
    while (i <= j) {
      while (keys[i] < pivot) ++i;
      while (pivot < keys[j]) --j;
      if (i > j) break;
      const i64 held = keys[i];
      keys[i++] = keys[j];
      keys[j--] = held;
    }
    if (j < rank) low = i;
    if (rank < i) high = j;
  }
  return keys[rank];
}
#endif

// For each row: the mean, the sd, and the values of the given ranks, which must not decrease.
EXPORT void describe(const double* const* rows, i64 count, i64 length, const i64* ranks, i64 levels,
                     i64* scratch, double* moments, double* quantiles) {
  FOR_EACH(row, count) {
    const double *values = in_global_memory(rows[row]), first = values[0];
    double sum = 0.0, squares = 0.0;
    SOMEWHAT_UNROLLED for (i64 i = 0; i < length; ++i) {
      sum += values[i] - first;
      squares += (values[i] - first) * (values[i] - first);
    }
    moments[2 * row] = first + sum / length;
    moments[2 * row + 1] = square_root(greater(0.0, squares - sum * sum / length) / (length - 1));
  }
  FOR_EACH_TEAM(row, count) {
    i64* keys = scratch + row * length;
    EACH_SHARED(i, (i32)length) keys[i] = ordered(bits_of(rows[row][i]));
    for (i64 level = 0; level < levels; ++level) {
      const i64 key = key_of_rank(keys, length, level ? ranks[level - 1] : 0, ranks[level]);
      quantiles[row * levels + level] = from_bits((u64)ordered(key));
    }
  }
}
