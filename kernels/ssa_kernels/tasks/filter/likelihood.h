// How well a predicted signal explains a reading.
#pragma once
#include "runtime/arithmetic/math64.h"

struct Measure {
  i64 output;
  double absolute_noise, relative_noise, low, high, outliers;
};

struct Fit {
  double log_likelihood;
  double misfit;  // the square of the worst reading's distance, in standard deviations
};

// ln P(Z > z) for a standard normal Z: by its series near 0, and its continued fraction beyond.
INLINE double log_normal_tail(double z) {
  const double size = magnitude(z), log_density = -0.5 * z * z - HALF_LOG_TWO_PI;
  double sum = 0.0;
  if (size < 2.5) {
    ROLLED for (int n = 30; n > 0; --n) sum = (sum + 1.0) * z * z / (2 * n + 1);
    return log64(0.5 - exp64(log_density) * z * (sum + 1.0));
  }
  ROLLED for (int n = 40; n > 0; --n) sum = n / (size + sum);
  const double log_far_tail = log_density - log64(size + sum);
  return z > 0.0 ? log_far_tail : log64(1.0 - exp64(log_far_tail));
}

OUTLINE Fit fit_reading(const Measure& measure, double signal, double reading) {
  const double relative = measure.relative_noise * signal;
  const double variance = measure.absolute_noise * measure.absolute_noise + relative * relative;
  const double sd = greater(square_root(variance), 1e-100);
  const bool is_high = reading >= measure.high, is_saturated = is_high || reading <= measure.low;
  const double limited = lesser(greater(reading, measure.low), measure.high);
  // Capped, so that an absurd reading leaves the totals finite.
  const double z = lesser(greater((limited - signal) / sd, -1e6), 1e6);

  Fit fit = {-0.5 * z * z - HALF_LOG_TWO_PI - log64(sd), z * z};
  if (is_saturated) {
    const double shortfall = is_high ? z : -z;
    fit = {log_normal_tail(shortfall), shortfall > 0.0 ? z * z : 0.0};
  }
  if (measure.outliers > 0.0) {
    // Outliers are uniform over the detector's range or, with none, Cauchy at ten times the noise.
    double density = 1.0 / (measure.high - measure.low);
    if (density == 0.0) density = 1.0 / (20 * HALF_PI_HIGH * sd * (1.0 + 0.01 * z * z));
    if (is_saturated) density = 0.5;
    fit.log_likelihood =
        log64((1.0 - measure.outliers) * exp64(fit.log_likelihood) + measure.outliers * density);
  }
  return fit;
}
