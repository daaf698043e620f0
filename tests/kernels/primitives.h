// Exposes the kernels' primitives to test_primitives.py.
#include "runtime/arithmetic/math32.h"
#include "runtime/arithmetic/draws.h"

#ifdef __CUDACC__
#define FIRST(value) (value)
#else
#define FIRST(value) (value)[0]
#endif

EXPORT void hash_block(const Random<u32>* block, u64 key, Random<u32>* out) { *out = philox(*block, key); }

EXPORT void generate(const Random<u32>* state, i64 count, u32* out) {
  Random<u32> random = *state;
  for (i64 i = 0; i < count; ++i) out[i] = next_word(random);
}

EXPORT void waits(const u32* words, i64 count, float* out) {
  FOR_EACH(i, count) out[i] = FIRST(exponential<Real>(words[i] + Word{}));
}

// Rows of (pick, phase, the wait's bits).
EXPORT void draw_many(u64 seed, i64 count, u32* out) {
  Random<u32> random = seeded(seed, 0);
  Draws<float, u32> draws = first_draws(random);
  for (i64 i = 0; i < count; ++i, draw_next(draws, random))
    *out++ = draws.pick, *out++ = draws.phase, *out++ = bits_of(draws.wait);
}

// The phases that follow one and the same, for each of some picks.
EXPORT void phases(const u32* picks, i64 count, u32* out) {
  FOR_EACH(i, count) {
    Random<u32> random = {picks[i], 0, 0, 0};
    Draws<float, u32> draws = {0.0f, 1, 0};
    draw_next(draws, random);
    out[i] = draws.phase;
  }
}

EXPORT void reciprocals(const float* x, i64 count, float* out) {
  FOR_EACH(i, count) out[i] = FIRST(reciprocal(real(x[i])));
}

// Each is NaN where in doubt.
EXPORT void functions(const float* x, const float* y, i64 count, float* out) {
  FOR_EACH(i, count) {
    Mask doubts[3] = {};
    const Real values[3] = {pow32(real(x[i]), real(y[i]), doubts[0]), exp32(real(y[i]), doubts[1]),
                            log32(real(x[i]), doubts[2])};
    for (int k = 0; k < 3; ++k) out[3 * i + k] = FIRST(doubts[k]) ? not_a_number() : FIRST(values[k]);
  }
}
