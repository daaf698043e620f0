// Resampling particle clouds. One thread does all of a cell, in order, so that its sums are the same on
// any device.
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
