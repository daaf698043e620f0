// A float64 for each lane.
#pragma once
#include "runtime/arithmetic/lanes.h"

#ifdef __CUDACC__
typedef double Doubles;

INLINE Doubles doubles(double value) { return value; }
INLINE Doubles widened(Real values) { return values; }
INLINE Real narrowed(Doubles values) { return values; }
INLINE Doubles chosen(Mask lanes, Doubles yes, Doubles no) { return lanes ? yes : no; }
#else
typedef double Half __attribute__((vector_size(4 * LANES)));
typedef i64 HalfMask __attribute__((vector_size(4 * LANES)));

// In two halves, because GCC moves a vector that is wider than a register in small pieces, whose loads then stall.
struct Doubles {
  Half low, high;

  double& operator[](int lane) { return ((double*)this)[lane]; }
  double operator[](int lane) const { return ((const double*)this)[lane]; }
};

INLINE Doubles operator+(const Doubles& a, const Doubles& b) { return {a.low + b.low, a.high + b.high}; }
INLINE Doubles operator-(const Doubles& a, const Doubles& b) { return {a.low - b.low, a.high - b.high}; }
INLINE Doubles operator*(const Doubles& a, const Doubles& b) { return {a.low * b.low, a.high * b.high}; }
INLINE Doubles doubles(double value) { return {splat<Half>(value), splat<Half>(value)}; }

INLINE Doubles widened(Real values) {
  Doubles wide;
  UNROLL for (int lane = 0; lane < LANES / 2; ++lane) wide.low[lane] = values[lane], wide.high[lane] = values[LANES / 2 + lane];
  return wide;
}

INLINE Real narrowed(const Doubles& wide) {
  Real values;
  UNROLL for (int lane = 0; lane < LANES / 2; ++lane) values[lane] = wide.low[lane], values[LANES / 2 + lane] = wide.high[lane];
  return values;
}

INLINE Doubles chosen(Mask lanes, const Doubles& yes, const Doubles& no) {
  HalfMask low, high;
  UNROLL for (int lane = 0; lane < LANES / 2; ++lane) low[lane] = lanes[lane], high[lane] = lanes[LANES / 2 + lane];
  return {low < 0 ? yes.low : no.low, high < 0 ? yes.high : no.high};
}
#endif
