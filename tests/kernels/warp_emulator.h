// Enough of CUDA to run the GPU's driver on a CPU, with a warp's threads as coroutines that meet at
// each vote or shuffle. It goes before a kernel's source, and again after it.
#ifndef __CUDACC__
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define __CUDACC__
#define __device__
#define __forceinline__ static inline
#define __noinline__ static
#define __shared__ static
#define __global__
#define __constant__ static
#define __launch_bounds__(...)
#define __isGlobal(pointer) true
#define __builtin_assume(fact)
#define __fmaf_rn __builtin_fmaf
#define __fma_rn __builtin_fma
#define __fsqrt_rn __builtin_sqrtf
#define __dsqrt_rn __builtin_sqrt
#define __ffs __builtin_ffs
#define __clzll(word) ((word) ? __builtin_clzll(word) : 64)
#define __syncwarp() meet(0, __LINE__)
#define __threadfence()
#define __nanosleep(time)
#define __popc __builtin_popcount
#define __float_as_uint recast<unsigned>
#define __double_as_longlong recast<long long>
#define __uint_as_float recast<float>
#define __longlong_as_double recast<double>
#define __ballot_sync(mask, vote) ballot(vote, __LINE__)
#define __any_sync(mask, vote) (ballot(vote, __LINE__) != 0)
#define __all_sync(mask, vote) (ballot(vote, __LINE__) == ~0u)
#define __shfl_sync(mask, value, from) meet(value, __LINE__)[from]
#define __shfl_down_sync(mask, value, by) meet(value, __LINE__)[(threadIdx.x + by) % 32]
#define __shfl_up_sync(mask, value, by) meet(value, __LINE__)[(threadIdx.x - by) % 32]
#define advance advance_on_gpu

typedef unsigned long long Wide;
static struct { unsigned x; } blockIdx, blockDim = {128}, threadIdx;
static ucontext_t scheduler, threads[32];
static Wide offered[32], exchanged[32], meetings;
static int lines[32];  // where each thread waits, or 0 once it has ended

template <class To, class From>
static To recast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

static const Wide* meet(Wide value, int line) {
  offered[threadIdx.x % 32] = value;
  lines[threadIdx.x % 32] = line;
  swapcontext(&threads[threadIdx.x % 32], &scheduler);
  return exchanged;
}

static unsigned ballot(bool vote, int line) {
  const Wide* votes = meet(vote, line);
  unsigned all = 0;
  for (int lane = 0; lane < 32; ++lane) all |= votes[lane] << lane;
  return all;
}

static long long clock64() { return meetings; }
static float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }
static Wide atomicAdd(Wide* total, Wide amount) { return (*total += amount) - amount; }
static Wide atomicCAS(Wide* flag, Wide old, Wide fresh) { return __sync_val_compare_and_swap(flag, old, fresh); }
static float ptx_rcp(float x) { return 1 / x; }
static unsigned ptx_bfind(unsigned word) { return word ? __builtin_clz(word) : ~0u; }
static unsigned ptx_mov(unsigned word) { return word; }
#else
#undef advance

constexpr int WARPS = 4;
static i64 slice_meetings;
static u32 rosters[2][32 * WARPS], slices, busy, per_warp, never;

static void run_thread() {
  advance_on_gpu(slice_meetings, &never, busy, per_warp, busy / 3, slices % 2, slices ? rosters[slices % 2] : nullptr, rosters[(slices + 1) % 2]);
  lines[threadIdx.x % 32] = 0;
}

static void run_warp(int warp) {
  static char stacks[32][1 << 16];
  for (int lane = 0; lane < 32; ++lane) {
    getcontext(&threads[lane]);
    threads[lane].uc_stack = {stacks[lane], 0, sizeof stacks[lane]};
    threads[lane].uc_link = &scheduler;
    makecontext(&threads[lane], run_thread, 0);
  }
  do {
    for (threadIdx.x = 32 * warp; threadIdx.x < 32 * warp + 32; ++threadIdx.x)
      swapcontext(&scheduler, &threads[threadIdx.x % 32]);
    for (int line : lines)
      if (line != lines[0]) abort();  // on a GPU they could hang
    memcpy(exchanged, offered, sizeof offered);
    ++meetings;
  } while (lines[0]);
}

// The CPU driver's interface, doing what `cuda.py` does.
#pragma GCC visibility push(default)
extern "C" int places() { return 32 * WARPS; }

extern "C" void advance(const Context& chunk, double seconds, i32 fresh) {
  context = chunk;
  Tally& tally = *chunk.launch.tally;
  if (fresh) tally = {}, slices = 0, busy = places();
  tally.progress = tally.busy_places = tally.idle_threads = tally.is_sparse = 0;
  per_warp = greater(1u, (busy + WARPS - 1) / WARPS);
  slice_meetings = seconds * 1e5;
  for (int warp = WARPS; warp--;) run_warp(warp);
  ++slices, busy = tally.busy_places;
}
#pragma GCC visibility pop
#endif
