// Random draws in float64, with the same bits everywhere.
#pragma once
#include "runtime/arithmetic/math64.h"
#include "runtime/arithmetic/random.h"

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

// With a scale of 1 (Marsaglia and Tsang 2000).
OUTLINE double next_gamma(Random<u32>& random, double shape) {
  const double boost = shape < 1.0 ? exp64(log64(1.0 - next_uniform(random)) / shape) : 1.0;
  const double d = shape + (shape < 1.0) - 1.0 / 3, c = 1.0 / square_root(9.0 * d);
  ROLLED for (;;) {
    const double z = next_normal(random), root = fused(c, z, 1.0), v = root * root * root;
    if (v > 0.0 && log64(1.0 - next_uniform(random)) < 0.5 * z * z + d * ((1.0 - v) + log64(v))) return d * v * boost;
  }
}

// The median of the trials' uniforms is beta distributed, and halves them (Devroye 1986, X.4).
INLINE double next_binomial(Random<u32>& random, double trials, double chance) {
  double count = 0.0;
  ROLLED while (trials > 128.0) {
    const double rank = round_down(0.5 * trials), below = next_gamma(random, rank);
    const double median = below / (below + next_gamma(random, trials + 1.0 - rank));
    const bool succeeds = median < chance;
    count += succeeds ? rank : 0.0;
    trials = succeeds ? trials - rank : rank - 1.0;
    chance = succeeds ? (chance - median) / (1.0 - median) : chance / median;
  }
  ROLLED for (; trials > 0.0; --trials) count += next_uniform(random) < chance;
  return count;
}

// Past a bound of 1 or more, from an exponential proposal (Robert 1995). NaN if it is rejected.
INLINE double next_normal_tail(Random<u32>& random, double low) {
  const double excess = -log64(1.0 - next_uniform(random)) / low;
  return -2.0 * log64(1.0 - next_uniform(random)) >= excess * excess ? low + excess : not_a_number();
}
