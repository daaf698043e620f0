// Draws from the distributions that an experiment's priors can have.
#pragma once
#include "runtime/arithmetic/math64.h"
#include "runtime/trajectory/trajectory.h"

enum Distribution { AS_IN_THE_MODEL, FIXED, POISSON, NORMAL, LOGNORMAL, UNIFORM };

// Box and Muller's method.
INLINE double next_normal(Random<u32>& random) {
  const double radius = square_root(-2.0 * log64(1.0 - next_uniform(random)));
  return radius * sin64(4 * HALF_PI_HIGH * next_uniform(random), 0);
}

INLINE double log_factorial(double n) {
  if (n < 20.0) return log64(factorial64(n));
  const double series = polynomial(1.0 / (n * n), 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680) / n;
  return (n + 0.5) * log64(n) - n + HALF_LOG_TWO_PI + series;
}

// By inversion for small means, and else by transformed rejection (Hoermann 1993).
INLINE double next_poisson(Random<u32>& random, double mean) {
  if (mean < 10.0) {
    double count = 0.0, mass = exp64(-mean), rest = next_uniform(random);
    ROLLED while ((rest -= mass) >= 0.0 && mass > 0.0) mass *= mean / ++count;
    return count;
  }
  const double b = 0.931 + 2.53 * square_root(mean), a = 0.02483 * b - 0.059;
  ROLLED for (;;) {
    const double u = next_uniform(random) - 0.5, v = next_uniform(random), edge = 0.5 - magnitude(u);
    const double count = round_down((2.0 * a / edge + b) * u + mean + 0.43);
    if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2.0)) return count;
    if (count < 0.0 || (edge < 0.013 && v >= edge)) continue;
    const double hat = (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
    if (log64(v * hat) <= count * log64(mean) - mean - log_factorial(count)) return count;
  }
}

struct Prior {
  i32 distribution, is_count;
  double first, second;
};

OUTLINE double draw_prior(Trajectory t, const Prior& prior) {
  Random<u32>& random = head_of(t).random;
  double value = prior.first;
  switch (prior.distribution) {
    case FIXED: break;
    case POISSON: return next_poisson(random, prior.first);
    case NORMAL:
    case LOGNORMAL:
      value += prior.second * next_normal(random);
      if (prior.distribution == LOGNORMAL) value = exp64(value);
      break;
    case UNIFORM:
      value += (prior.second - prior.first + prior.is_count) * next_uniform(random) - prior.is_count / 2.0;
      break;
    default: return not_a_number();
  }
  return prior.is_count ? greater(round_down(value + 0.5), 0.0) : value;
}
