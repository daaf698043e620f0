// The lane types of the hot loop: one trajectory a GPU thread, or a vector of them on a CPU core.
#pragma once
#include "runtime/arithmetic/scalar.h"

#ifdef __CUDACC__
typedef float Real;
typedef u32 Word;
typedef bool Mask;

INLINE Real magnitude(Real x) { return fabsf(x); }
INLINE Real square_root(Real x) { return __fsqrt_rn(x); }

// Within an ulp, and so only for results that no rounding can change.
INLINE Real rough_reciprocal(Real x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Correctly rounded from 2^-126 to 2^126: the division's own fast path, without its range check.
INLINE Real reciprocal(Real x) {
  const Real estimate = rough_reciprocal(x);
  return fused(estimate, fused(-x, estimate, 1.0f), estimate);
}
#else
#if defined(__AVX512DQ__)
constexpr int LANES = 16;
#elif defined(__AVX2__)
constexpr int LANES = 8;
#else
constexpr int LANES = 4;
#endif

typedef float Real __attribute__((vector_size(4 * LANES)));
typedef u32 Word __attribute__((vector_size(4 * LANES)));
typedef i32 Mask __attribute__((vector_size(4 * LANES)));

// Indexing the vector itself makes GCC copy all of it.
INLINE float& element(Real& vector, u32 lane) { return ((float*)&vector)[lane]; }
INLINE u32& element(Word& vector, u32 lane) { return ((u32*)&vector)[lane]; }

// The lanes whose bits are set, for a loop.
struct SetLanes {
  u32 left;

  SetLanes begin() const { return *this; }
  SetLanes end() const { return {0}; }
  bool operator!=(SetLanes other) const { return left != other.left; }
  void operator++() { left &= left - 1; }
  u32 operator*() const { return __builtin_ctz(left); }
};

INLINE Word bits_of(Real x) { return (Word)x; }
INLINE Real from_bits(Word x) { return (Real)x; }
INLINE Real signed_to_float(Word x) { return __builtin_convertvector((Mask)x, Real); }
INLINE Real magnitude(Real x) { return from_bits(bits_of(x) & 0x7fffffffu); }
INLINE Real reciprocal(Real x) { return 1.0f / x; }
INLINE float reciprocal(float x) { return 1.0f / x; }

INLINE Real square_root(Real x) {
  UNROLL for (int lane = 0; lane < LANES; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

// Builtins and assembly, because the intrinsics' headers take longer to parse than all of this.
#if defined(__AVX2__) && defined(__FMA__)
#if defined(__AVX512DQ__)
INLINE Real fused(Real a, Real b, Real c) { return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4); }
INLINE u32 lanes_set(Mask mask) { return __builtin_ia32_cvtd2mask512(mask); }
#else
INLINE Real fused(Real a, Real b, Real c) { return __builtin_ia32_vfmaddps256(a, b, c); }
INLINE u32 lanes_set(Mask mask) { return __builtin_ia32_movmskps256((Real)mask); }
#endif
#elif defined(__aarch64__)
INLINE Real fused(Real a, Real b, Real c) {
  asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
  return c;
}

INLINE u32 lanes_set(Mask mask) {
  Mask sum;
  asm("addv %s0, %1.4s" : "=w"(sum) : "w"(mask & Mask{1, 2, 4, 8}));
  return sum[0];
}
#else
INLINE Real fused(Real a, Real b, Real c) {
  for (int lane = 0; lane < LANES; ++lane) c[lane] = fused(a[lane], b[lane], c[lane]);
  return c;
}

INLINE u32 lanes_set(Mask mask) {
  u32 set = 0;
  for (int lane = 0; lane < LANES; ++lane) set |= (mask[lane] != 0) << lane;
  return set;
}
#endif

#if defined(__AVX512CD__) || defined(__aarch64__)
INLINE Word leading_zeros(Word word) {
#ifdef __aarch64__
  asm("clz %0.4s, %0.4s" : "+w"(word));
#else
  asm("vplzcntd %0, %0" : "+v"(word));
#endif
  return word;
}
#else
// From a float's exponent. Clearing a bit below the highest keeps the conversion from rounding up.
INLINE Word leading_zeros(Word word) {
  const Mask exponent = (Mask)(bits_of(signed_to_float(word & ~(word >> 8))) >> 23);
  return (Word)greater(158 - exponent, Mask{});
}
#endif
#endif

// With only 16 registers, GCC otherwise spills a value's inputs while it does less urgent work.
INLINE void finish_now([[maybe_unused]] Real& value) {
#if defined(__AVX2__) && !defined(__AVX512DQ__) && !defined(__CUDACC__)
  asm volatile("" : "+x"(value));
#endif
}

INLINE Real real(float value) { return splat<Real>(value); }

// Horner's rule, for scalars and lanes alike: c0 + x (c1 + x (c2 + ...))
template <class F, class Scalar>
INLINE F polynomial(F, Scalar c0) { return splat<F>(c0); }

template <class F, class Scalar, class Next, class... Rest>
INLINE F polynomial(F x, Scalar c0, Next c1, Rest... rest) {
  return fused(x, polynomial(x, c1, rest...), splat<F>(c0));
}
