// What a warp needs to know of the slice of time that it runs in.
#pragma once
#include "runtime/arithmetic/scalar.h"

constexpr u32 WARP = ~0u;

struct Slice {
  i64 end;  // on this multiprocessor's clock
  const volatile u32* interrupted;
};

INLINE bool is_over(const Slice& slice) { return clock64() >= slice.end || *slice.interrupted; }
