// Random numbers: Philox4x32-10 (Salmon et al. 2011) turns a seed and an index into the state of
// an sfc32 generator (Doty-Humphrey, PractRand), which each trajectory then has to itself.
#pragma once
#include "runtime/arithmetic/lanes.h"

template <class W>
struct Random {
  W a, b, c, counter;
};

template <class W>
INLINE W next_word(Random<W>& random) {
  const W word = random.a + random.b + random.counter;
  random.counter += 1u;
  random.a = random.b ^ (random.b >> 9);
  random.b = random.c + (random.c << 3);
  random.c = ((random.c << 21) | (random.c >> 11)) + word;
  return word;
}

INLINE Random<u32> philox(Random<u32> block, u64 key) {
  u32 low_key = (u32)key, high_key = (u32)(key >> 32);
  UNROLL for (int round = 0; round < 10; ++round) {
    const u64 first = (u64)0xD2511F53u * block.a, second = (u64)0xCD9E8D57u * block.c;
    block = {(u32)(second >> 32) ^ block.b ^ low_key, (u32)second,
             (u32)(first >> 32) ^ block.counter ^ high_key, (u32)first};
    low_key += 0x9E3779B9u;
    high_key += 0xBB67AE85u;
  }
  return block;
}

INLINE Random<u32> seeded(u64 seed, u64 index) {
  return philox({(u32)index, (u32)(index >> 32), 0, 0}, seed);
}

// Uniform on [0, 1), with 53 bits.
INLINE double unit_interval(u32 high, u32 low) {
  return (double)(i64)((u64)high << 21 | low >> 11) * 0x1p-53;
}

INLINE double next_uniform(Random<u32>& random) {
  const u32 high = next_word(random);
  return unit_interval(high, next_word(random));
}

INLINE u32 next_below(Random<u32>& random, u32 bound) { return (u64)next_word(random) * bound >> 32; }
