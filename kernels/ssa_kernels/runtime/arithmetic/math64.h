// Elementary functions in float64. A platform's own differ in their last bits; these do not.
#pragma once
#include "runtime/arithmetic/lanes.h"

constexpr double LN2_HIGH = 0.6931471805599453, LN2_LOW = 2.3190468138462996e-17;
constexpr double HALF_PI_HIGH = 1.5707963267948966, HALF_PI_LOW = 6.123233995736766e-17;
constexpr double HALF_LOG_TWO_PI = 0.9189385332046728;

INLINE double power_of_two(int exponent) { return from_bits((u64)(exponent + 1023) << 52); }

OUTLINE double exp64(double x) {
  if (!(x < 710.0)) return x + infinity();
  if (x < -746.0) return 0.0;
  const double octaves = round_down(fused(x, 1 / LN2_HIGH, 0.5));
  const double rest = fused(-octaves, LN2_LOW, fused(-octaves, LN2_HIGH, x));
  const double series =
      polynomial(rest, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040,
                 1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600,
                 1.0 / 6227020800);
  const int half = (int)octaves / 2;  // in two factors, to reach the subnormal numbers
  return series * power_of_two(half) * power_of_two((int)octaves - half);
}

// (artanh(s) / s - 1) / s^2 at `square` = s^2, for |s| < 0.2. At -s^2 it serves arctan.
INLINE double odd_series_tail(double square) {
  return polynomial(square, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13, 1.0 / 15,
                    1.0 / 17, 1.0 / 19, 1.0 / 21, 1.0 / 23);
}

OUTLINE double log64(double x) {
  if (!(x > 0.0)) return x == 0.0 ? -infinity() : not_a_number();
  if (x == infinity()) return x;
  const int shift = x < 0x1p-1000 ? 100 : 0;
  const u64 bits = bits_of(x * power_of_two(shift));
  const i64 octaves = (i64)(bits - 0x3fe6a09e667f3bcdull) >> 52;  // leaves 0.707 to 1.414
  const double mantissa = from_bits(bits - ((u64)octaves << 52));
  const double s = (mantissa - 1.0) / (mantissa + 1.0), count = (double)(octaves - shift);
  const double tail = fused(2.0 * s * s * s, odd_series_tail(s * s), count * LN2_LOW);
  return fused(count, LN2_HIGH, 2.0 * s + tail);
}

OUTLINE double pow64(double base, double exponent) {
  const bool whole = exponent == round_down(exponent);
  if (whole && magnitude(exponent) <= 64.0) {  // by squaring, so that 10^3 is exactly 1000
    double product = 1.0;
    for (int rest = (int)magnitude(exponent); rest; rest >>= 1, base *= base)
      if (rest & 1) product *= base;
    return exponent < 0.0 ? 1.0 / product : product;
  }
  if (exponent == 0.5) return square_root(base);
  if (base < 0.0 && !whole) return not_a_number();
  double size = exp64(exponent * log64(magnitude(base)));
  // Within its own error of a whole number it is that number, so that floor(4^1.5) is 8.
  const double nearest = round_down(size + 0.5);
  if (size < 0x1p46 && magnitude(size - nearest) <= 0x1p-47 * size) size = nearest;
  return base < 0.0 && exponent * 0.5 != round_down(exponent * 0.5) ? -size : size;
}

// sin(x + quarter_turns pi / 2)
OUTLINE double sin64(double x, int quarter_turns) {
  if (!(magnitude(x) < 0x1p45)) return not_a_number();
  const double turns = round_down(fused(x, 1 / HALF_PI_HIGH, 0.5));
  const double rest = fused(-turns, HALF_PI_LOW, fused(-turns, HALF_PI_HIGH, x));
  const int quadrant = (int)(((i64)turns + quarter_turns) & 3), odd = ~quadrant & 1;
  double series = 1.0;
  ROLLED for (int order = 18 + odd; order > 1; order -= 2)
    series = fused(-rest * rest / (order * (order - 1)), series, 1.0);
  if (odd) series *= rest;
  return quadrant & 2 ? -series : series;
}

OUTLINE double atan64(double x) {
  const bool steep = magnitude(x) > 1.0;
  double s = steep ? 1.0 / magnitude(x) : magnitude(x);
  ROLLED for (int halving = 0; halving < 2; ++halving) s /= 1.0 + square_root(fused(s, s, 1.0));
  const double angle = 4.0 * fused(-s * s * s, odd_series_tail(-s * s), s);
  const double size = steep ? HALF_PI_HIGH - angle + HALF_PI_LOW : angle;
  return x < 0.0 ? -size : size;
}

OUTLINE double factorial64(double x) {
  if (!(x >= 0.0) || x != round_down(x)) return not_a_number();
  double product = 1.0;
  ROLLED for (double factor = lesser(x, 171.0); factor > 1.0; --factor) product *= factor;
  return product;
}
