// Runs a crew of trajectories: the lanes of a CPU's vector, or the threads of a GPU's warp. Some are
// in a burst of single steps and some are leaping, and the two kinds take turns. No turn or wait
// changes what a trajectory does.
#pragma once
#include "methods/leap/leaps.h"

namespace leap {

// A set of the crew's members has a bit for each. On a GPU all threads take part in each vote.
#ifdef __CUDACC__
constexpr int CREW = 32;
constexpr i32 ROUND = 64, ROUND_AT_LEAST = 32;

INLINE u32 members(Mask mask) { return __ballot_sync(WARP, mask); }
INLINE Mask mask_of(u32 set) { return set >> threadIdx.x % 32 & 1; }
INLINE i32 size_of(u32 set) { return __popc(set); }
#define EACH_MEMBER(set) if (const int lane = 0; mask_of(set)) if (const Trajectory t = crew.place; true)
#else
constexpr int CREW = LANES;
constexpr i32 ROUND = WORK_BETWEEN_LOOKS, ROUND_AT_LEAST = 8;

INLINE u32 members(Mask mask) { return lanes_set(mask); }
INLINE i32 size_of(u32 set) { return __builtin_popcount(set); }

INLINE Mask mask_of(u32 set) {
  Word bits;
  UNROLL for (int lane = 0; lane < LANES; ++lane) bits[lane] = 1u << lane;
  return (bits & set) != 0;
}
#define EACH_MEMBER(set) \
  for (const int lane : SetLanes{set}) \
    if (const Trajectory t = trajectory_at(*crew.context, lane); true)
#endif

// In single steps: a leap, and finding that none pays.
constexpr i32 LEAP_COST = LEAST_BATCH, REFUSAL_COST = 6;

struct Crew {
  Lanes lanes;
  Mask is_loaded;
  i32 balance;  // how much longer those in a burst have waited for the others, than the others for them
  i32 waited;   // leaps lost by those who wait to take samples together
  float root;
#ifdef __CUDACC__
  Trajectory place;
#else
  const Context* context;
#endif
};

INLINE void note_end(Crew& crew, int lane, Trajectory t) {
  if (running(t)) return;
  IN_LANE(crew.is_loaded) = 0;
#ifndef __CUDACC__
  retire(t);
#endif
}

OUTLINE void step_carefully(Trajectory t, bool spends_window) {
  if (THINS && spends_window) window(t, MISSES) = MOST_MISSES;
  check_counts(t);
  if (running(t)) careful_step(t);
}

OUTLINE void approach_stop(Trajectory t, Clock<float> end) { approach(t, end); }
OUTLINE void sample_and_go_on(Trajectory t) { take_sample(t), set_stop(t); }

// For lanes that need float64, or whose next step would end at `end` and so after a sample or a switch.
INLINE void serve(Crew& crew, Mask doubt, Mask spends_window, Mask is_at_stop, const Clock<Real>& end) {
  Lanes& lanes = crew.lanes;
  const u32 served = members(doubt | spends_window | is_at_stop);
  EACH_MEMBER(served) {
    const Clock<float> own_end = {IN_LANE(end.high), IN_LANE(end.low)};
    const bool only_samples = IN_LANE(is_at_stop) && earlier(own_end, {IN_LANE(lanes.barrier.high), IN_LANE(lanes.barrier.low)});
    if (only_samples) store_counts(lanes, lanes.course.high, lanes.course.low, lane, t);
    else store_lane(lanes, lane, t);
    if (running(t) && IN_LANE(is_at_stop)) approach_stop(t, own_end);
    else if (running(t)) step_carefully(t, IN_LANE(spends_window));
    if (only_samples) load_stop(lanes, lane, t);
    else if (running(t)) load_lane(lanes, lane, t);
    note_end(crew, lane, t);
  }
}

// A sample within a leap costs as much for one lane as for all, so lanes wait a little for company.
// Returns the lanes that have no sample left in their leaps.
INLINE Mask sample_leaps(Crew& crew, const Leap& leap, i32& work) {
  Lanes& lanes = crew.lanes;
  Mask is_due = leap.is_taken & is_before(lanes.stop, leap.after.clock);
  u32 due = members(is_due);
  crew.waited += size_of(due);
  if (due && (crew.waited >= 2 * CREW || 2 * size_of(due) >= size_of(members(leap.is_taken)))) {
    crew.waited = 0;
    ROLLED for (int round = 0; due && round < SAMPLES_AT_ONCE / 4; ++round, work -= 2 * LEAP_COST) {
      Real high[SPECIES], low[SPECIES];
      counts_within(lanes, leap, is_due, high, low);
      EACH_MEMBER(due) {
        store_counts(lanes, high, low, lane, t);
        if (running(t)) sample_and_go_on(t);
        load_stop(lanes, lane, t);
        note_end(crew, lane, t);
      }
      is_due &= crew.is_loaded & is_before(lanes.stop, leap.after.clock);
      due = members(is_due);
    }
  }
  return leap.is_taken & crew.is_loaded & !is_due;
}

// One turn, of the kind that has waited longer. Its cost comes off `work`.
INLINE void take_turn(Crew& crew, i32& work, i32 switch_cost) {
  const Mask is_bursting = crew.is_loaded & (crew.lanes.steps_left > 0.0f), is_leaping = crew.is_loaded & !is_bursting;
  const i32 bursting = size_of(members(is_bursting)), leaping = size_of(members(is_leaping));
  Mask doubt, spends_window = {}, is_at_stop;
  Clock<Real> end;
  if (leaping && (!bursting || crew.balance <= 0)) {
    Leap leap;
    propose_leap(crew.lanes, is_leaping, crew.root, leap);
    const Mask is_done = sample_leaps(crew, leap, work);
    commit_leap(crew.lanes, leap, is_done);
    doubt = leap.doubt, spends_window = leap.spends_window, is_at_stop = is_done & leap.reaches_switch;
    end = crew.lanes.barrier;
    const i32 cost = members(leap.is_taken) ? LEAP_COST : REFUSAL_COST;
    crew.balance = bursting ? crew.balance + bursting * cost : 0;
    work -= cost;
  } else {
    Halt halt;
    const i32 most = leaping ? lesser(greater(crew.balance / leaping, ROUND_AT_LEAST), ROUND) : ROUND;
    const i32 steps = take_singles(crew.lanes, is_bursting, most, halt);
    doubt = halt.doubt, is_at_stop = halt.is_at_stop, end = halt.end;
    const i32 cost = CREW == 32 ? most : steps;  // a warp's threads each stop on their own
    crew.balance -= leaping * cost;
    work -= cost;
  }
  work -= switch_cost * size_of(members(doubt | spends_window | is_at_stop));
  serve(crew, doubt, spends_window, is_at_stop, end);
}

#ifdef __CUDACC__
INLINE void run_crew(Trajectory t, const Slice& slice) {
  Crew crew = {};
  crew.place = t;
  crew.root = (float)tables_of(t).root_of_tolerance;
  crew.is_loaded = running(t);
  if (crew.is_loaded) load_lane(crew.lanes, 0, t);
  const u32 loaded = members(crew.is_loaded);
  ROLLED do {
    ROLLED for (i32 work = (CHANNELS > 16 ? 2 : 8) * ROUND; work > 0 && members(crew.is_loaded);) take_turn(crew, work, HAS_WINDOWS);
  } while (loaded && members(crew.is_loaded & !is_over(slice)) == loaded);
  if (crew.is_loaded) store_lane(crew.lanes, 0, t);
}
#else
struct Runner {
  Crew crew = {};

  void work_a_while(const Context& context) {
    crew.context = &context;
    crew.root = (float)((const Tables*)context.tables)->root_of_tolerance;
    const i32 switch_cost = switch_work(context);
    u32 places = (1u << LANES) - 1;
    for (i32 work = WORK_BETWEEN_LOOKS; work > 0 && places;) {
      EACH_MEMBER(places & ~members(crew.is_loaded)) {
        if (!fill(t, work)) places &= ~(1u << lane);
        else load_lane(crew.lanes, lane, t), IN_LANE(crew.is_loaded) = -1;
      }
      if (places) take_turn(crew, work, switch_cost);
    }
  }

  void rest(const Context&) {
    EACH_MEMBER(members(crew.is_loaded)) store_lane(crew.lanes, lane, t), note_end(crew, lane, t);
  }
};
#endif

}  // namespace leap

#ifdef __CUDACC__
constexpr int BLOCKS = leap::SPECIES + leap::CONSTANTS + leap::CHANNELS > 24 ? 2 : 4;
INLINE void run_a_while(Trajectory t, const Slice& slice) { leap::run_crew(t, slice); }
#else
constexpr int PLACES = LANES;
using leap::Runner;
#endif
