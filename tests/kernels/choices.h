// Exposes the hot loop's choice of a channel to test_close_calls.py. It follows a model's source.
#include "ensemble_task.h"

#ifdef __CUDACC__
#define FIRST(value) (value)
#else
#define FIRST(value) (value)[0]
#endif

// For one species with that count. A close call gives -1.
EXPORT void choices(const float* rates, const float* counts, const u32* picks, i64 size, i32* out) {
  FOR_EACH(i, size) {
    HotState state = {};
    HotConstants constants = {};
    state.counts[0] = real(counts[i]);
    state.draws.pick += picks[i];
    for (int k = 0; k < CONSTANTS; ++k) constants.values[k] = real(rates[i * CONSTANTS + k]);
    const Proposal proposal = propose(state, constants);
    out[i] = -1;
    for (int k = 0; k < CHANNELS; ++k)
      if (FIRST(proposal.fires[k]) == 1.0f && !(FIRST(proposal.closeness) > 0.0f)) out[i] = k;
  }
}
