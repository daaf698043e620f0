// Resampling and describing particle clouds. One thread does all of a cell or a row, in order, so
// that its sums are the same on any device.
#pragma once
#include "runtime/arithmetic/math64.h"
#include "runtime/arithmetic/random.h"

struct Resampled {
  double least_misfit, log_likelihood, effective_size;
};

// Systematic resampling of what the filter's task wrote, into each cell's new cloud. Where even the
// least misfit is past `gate`, the particles are kept unweighted. The likelihood is always the true one.
EXPORT void resample(double* results, i64 stride, i64 cells, i64 particles, i64 rows, const u64* keys,
                     double* const* clouds, const double* gate, Resampled* outcomes) {
  FOR_EACH(cell, cells) {
    const double* misfits = results + cell * particles;
    double* weights = results + stride + cell * particles;
    double least_misfit = infinity(), best = -infinity();
    for (i64 i = 0; i < particles; ++i) {
      least_misfit = lesser(least_misfit, misfits[i]);
      if (misfits[i] < infinity()) best = greater(best, weights[i]);
    }
    outcomes[cell] = {least_misfit, -infinity(), 0.0};
    if (least_misfit == infinity()) continue;
    double likelihood = 0.0, total = 0.0, squares = 0.0;
    for (i64 i = 0; i < particles; ++i) {
      double weight = misfits[i] < infinity();
      if (weight && best > -infinity()) weight = exp64(weights[i] - best);
      likelihood += weight;
      squares += weight * weight;
      total += weights[i] = least_misfit > *gate ? misfits[i] < infinity() : weight;
    }
    outcomes[cell] = {least_misfit, best + log64(likelihood / particles), likelihood * likelihood / squares};

    Random<u32> random = seeded(keys[cell], ~0ull);
    const double offset = next_uniform(random), spacing = total / particles;
    double reached = 0.0;
    for (i64 i = 0, next = 0, ancestor = 0; i < particles; ++i) {
      for (; next < particles && reached <= (i + offset) * spacing; reached += weights[next++])
        if (weights[next] > 0.0) ancestor = next;
      for (i64 row = 0; row < rows; ++row)
        clouds[cell][row * particles + i] = misfits[(2 + row) * stride + ancestor];
    }
  }
}

// Hoare's selection: puts the value of that rank in its place, with no larger one before it.
INLINE double select_rank(double* values, i64 low, i64 high, i64 rank) {
  while (low < high) {
    const double pivot = values[rank];
    i64 i = low, j = high;
    while (i <= j) {
      while (values[i] < pivot) ++i;
      while (pivot < values[j]) --j;
      if (i > j) break;
      const double held = values[i];
      values[i++] = values[j];
      values[j--] = held;
    }
    if (j < rank) low = i;
    if (rank < i) high = j;
  }
  return values[rank];
}

// For each row: the mean, the sd, and the values of the given ranks, which must not decrease.
EXPORT void describe(const double* const* rows, i64 count, i64 length, const i64* ranks, i64 levels,
                     double* scratch, double* descriptions) {
  FOR_EACH(row, count) {
    double* values = scratch + row * length;
    double* description = descriptions + row * (2 + levels);
    const double first = rows[row][0];
    double sum = 0.0, squares = 0.0;
    for (i64 i = 0; i < length; ++i) {
      const double excess = (values[i] = rows[row][i]) - first;
      sum += excess;
      squares += excess * excess;
    }
    description[0] = first + sum / length;
    description[1] = square_root(greater(0.0, squares - sum * sum / length) / (length - 1));
    for (i64 level = 0; level < levels; ++level)
      description[2 + level] = select_rank(values, level ? ranks[level - 1] : 0, length - 1, ranks[level]);
  }
}
