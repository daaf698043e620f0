// Reductions over the rows that an ensemble wrote. A cell is one scenario's part of one row.
//
// Sums are integers in base 2^32, one digit to a 64-bit limb, so they are exact and can be merged
// in any order. Counts use few limbs. Other values use a fixed point at 2^-192.
#pragma once
#include "runtime/arithmetic/scalar.h"

constexpr int WHOLE_LIMBS = 6, WHOLE_SQUARES = 2, REAL_LIMBS = 32, REAL_SQUARES = 11;
constexpr int FIXED_POINT = 192;

struct Cells {
  const double* results;
  i64 stride;
  i64 scenarios;
  i64 times;
  i64 outputs;
  i64 real_outputs;
  i64 length;
};

// Cells are numbered by scenario, then time, then output.
INLINE const double* values_of(const Cells& cells, i64 cell) {
  const i64 rows = cells.times * cells.outputs;
  return cells.results + cell % rows * cells.stride + cell / rows * cells.length;
}

// On a GPU a warp takes a stretch of a cell; on a CPU one thread takes all of it.
struct Stretch {
  i64 begin, end;
};

#ifdef __CUDACC__
constexpr int STEP = 32;
constexpr i64 STRETCH = 4096;

INLINE void flush(u64& total, u64 part) {
  UNROLL for (int distance = 16; distance; distance /= 2)
    part += __shfl_down_sync(~0u, part, distance);
  if (threadIdx.x % 32 == 0 && part) atomicAdd(&total, part);
}
INLINE bool any_thread(bool condition) { return __any_sync(~0u, condition); }
INLINE void raise_to(u64& largest, u64 value) {
  UNROLL for (int distance = 16; distance; distance /= 2)
    value = greater(value, __shfl_down_sync(~0u, value, distance));
  if (threadIdx.x % 32 == 0) atomicMax(&largest, value);
}
INLINE void count_one(u32& count) { atomicAdd(&count, 1u); }

template <class Visit>
INLINE void for_each_stretch(const Cells& cells, i64 count, Visit visit) {
  const i64 warp = ((i64)blockIdx.x * blockDim.x + threadIdx.x) / 32;
  const i64 stretches = (cells.length + STRETCH - 1) / STRETCH, begin = warp % stretches * STRETCH;
  if (warp / stretches < count)
    visit(warp / stretches, Stretch{begin + threadIdx.x % 32, lesser(begin + STRETCH, cells.length)});
}
#else
constexpr int STEP = 1;

INLINE void flush(u64& total, u64 part) { total += part; }
INLINE bool any_thread(bool condition) { return condition; }
INLINE void raise_to(u64& largest, u64 value) { largest = greater(largest, value); }
INLINE void count_one(u32& count) { ++count; }

template <class Visit>
INLINE void for_each_stretch(const Cells& cells, i64 count, Visit visit) {
  for (i64 index = 0; index < count; ++index) visit(index, Stretch{0, cells.length});
}
#endif

INLINE bool is_count(double value) {
  return value >= 0.0 && value <= 0x1p53 && value == round_down(value);
}

INLINE void add_digits(u64* limbs, u64 value) {
  limbs[0] += (u32)value;
  limbs[1] += value >> 32;
}

INLINE void add_count(u64* limbs, u64 count) {
  const u64 low = (u32)count, high = count >> 32;
  add_digits(limbs, count);
  add_digits(limbs + WHOLE_SQUARES, low * low);
  if (high) {
    add_digits(limbs + WHOLE_SQUARES + 1, 2 * low * high);
    add_digits(limbs + WHOLE_SQUARES + 2, high * high);
  }
}

// Adds sign x value x 2^shift. Limbs are two's complement.
INLINE void add_shifted(u64* limbs, u64 value, int shift, u64 sign) {
  const int offset = shift % 32;
  const u64 upper = value >> (32 - offset);
  limbs += shift / 32;
  limbs[0] += sign * (u32)(value << offset);
  limbs[1] += sign * (u32)upper;
  limbs[2] += sign * (upper >> 32);
}

INLINE void add_real(u64* limbs, double value) {
  const u64 bits = bits_of(value);
  u64 mantissa = (bits & ((1ull << 52) - 1)) | 1ull << 52;
  int shift = (int)(bits >> 52 & 0x7ff) - 1075 + FIXED_POINT;
  if (shift < 0) {
    mantissa >>= lesser(-shift, 63);
    shift = 0;
  }
  const u64 low = (u32)mantissa, high = mantissa >> 32;
  add_shifted(limbs, mantissa, shift, value < 0.0 ? ~0ull : 1);
  add_shifted(limbs + REAL_SQUARES, low * low, 2 * shift, 1);
  add_shifted(limbs + REAL_SQUARES, 2 * low * high, 2 * shift + 32, 1);
  add_shifted(limbs + REAL_SQUARES, high * high, 2 * shift + 64, 1);
}

// `real_places` gives each output's place among those that are not species, or -1.
EXPORT void sum_moments(const Cells* cells, const i32* real_places, u64* whole_sums, u64* real_sums) {
  for_each_stretch(*cells, cells->scenarios * cells->times * cells->outputs, [=](i64 cell, Stretch s) {
    const double* values = values_of(*cells, cell);
    const i64 real_place = real_places[cell % cells->outputs];
    u64 whole[WHOLE_LIMBS] = {};
    if (real_place < 0) {
      for (i64 i = s.begin; i < s.end; i += STEP) add_count(whole, (i64)values[i]);
    } else {
      u64 real[REAL_LIMBS] = {};
      bool has_reals = false;
      for (i64 i = s.begin; i < s.end; i += STEP) {
        if (is_count(values[i])) add_count(whole, (i64)values[i]);
        else add_real(real, values[i]), has_reals = true;
      }
      u64* sums = real_sums + (cell / cells->outputs * cells->real_outputs + real_place) * REAL_LIMBS;
      if (any_thread(has_reals)) ROLLED for (int i = 0; i < REAL_LIMBS; ++i) flush(sums[i], real[i]);
    }
    UNROLL for (int i = 0; i < WHOLE_LIMBS; ++i) flush(whole_sums[cell * WHOLE_LIMBS + i], whole[i]);
  });
}

// For each cell, its largest count and the complement of its smallest. A cell with any other value
// gets 2^62 as its largest.
EXPORT void find_extents(const Cells* cells, u64* extents) {
  for_each_stretch(*cells, cells->scenarios * cells->times * cells->outputs, [=](i64 cell, Stretch s) {
    const double* values = values_of(*cells, cell);
    u64 largest = 0, smallest = ~0ull;
    for (i64 i = s.begin; i < s.end; i += STEP) {
      const u64 count = is_count(values[i]) ? (i64)values[i] : 1ll << 62;
      largest = greater(largest, count);
      smallest = lesser(smallest, count);
    }
    raise_to(extents[2 * cell], largest);
    raise_to(extents[2 * cell + 1], ~smallest);
  });
}

// `plan` pairs cells with the index in `counts` that their value 0 would have.
EXPORT void count_values(const Cells* cells, const i64* plan, i64 planned, u32* counts) {
  for_each_stretch(*cells, planned, [=](i64 index, Stretch s) {
    const double* values = values_of(*cells, plan[2 * index]);
    for (i64 i = s.begin; i < s.end; i += STEP) count_one(counts[plan[2 * index + 1] + (i64)values[i]]);
  });
}

// Copies the chosen cells, each to a row of `copies`.
EXPORT void gather_cells(const Cells* cells, const i64* chosen, i64 count, double* copies) {
  for_each_stretch(*cells, count, [=](i64 index, Stretch s) {
    const double* values = values_of(*cells, chosen[index]);
    for (i64 i = s.begin; i < s.end; i += STEP) copies[index * cells->length + i] = values[i];
  });
}

// Bin k of each scenario and time holds the output's values from edge k - 1 up to edge k.
EXPORT void count_bins(const Cells* cells, i64 output, const double* edges, i64 edge_count, u32* counts) {
  for_each_stretch(*cells, cells->scenarios * cells->times, [=](i64 index, Stretch s) {
    const double* values = values_of(*cells, index * cells->outputs + output);
    for (i64 i = s.begin; i < s.end; i += STEP) {
      i64 low = 0, high = edge_count;
      while (low < high) {
        const i64 middle = (low + high) / 2;
        if (values[i] < edges[middle]) high = middle;
        else low = middle + 1;
      }
      count_one(counts[index * (edge_count + 1) + low]);
    }
  });
}
