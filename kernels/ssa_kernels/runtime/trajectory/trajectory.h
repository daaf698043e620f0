// A running trajectory in memory, where it rests between slices, and what its task and its method do.
// Before this come INTERLEAVES_SLOTS and MAY_HAVE_EVENTS from the method, and from the model HAS_WINDOWS,
// HAS_RATE_RULES, HAS_DELAYS, HAS_DRAWS and HAS_STOP, so that what it does not use costs nothing.
#pragma once
#include "runtime/arithmetic/clock.h"
#include "runtime/model.h"

#ifdef __CUDACC__
constexpr int INTERLEAVE = INTERLEAVES_SLOTS ? 32 : 1;  // pays where a warp's threads read the same slots
#else
constexpr int INTERLEAVE = 1;
#endif

union Slot {
  double wide;
  float narrow;
  i64 whole;
};

// `failures.py` turns these into messages.
enum Status {
  RUNNING,
  FINISHED,
  BAD_LAW,
  COUNT_OUT_OF_RANGE,
  BAD_INITIAL_COUNT,
  UNSET_VALUE,
  BAD_ASSIGNMENT,
  ENDLESS_EVENTS,
  RETRIGGERED,
  BAD_OUTPUT,
  TOO_MANY_EVENTS,
  BAD_DELAY,
  TOO_MANY_PENDING,
  BAD_RATE,
  TOO_STIFF,
  TOO_LARGE_TO_LEAP,
};

constexpr double LARGEST_COUNT = 0x1p53;
constexpr double LARGEST_PROPENSITY = 0x1p100;
constexpr int PROGRESS_UNIT = 0x100000, HEAD_BYTES = 96, STRUCT_WORDS = 64;

struct alignas(16) Head {
  Random<u32> random;
  Clock<float> clock;  // at the last reaction
  Clock<float> stop;   // the next sample or switch
  Draws<float, u32> draws;  // the next reaction's, made in advance
  i32 status;
  double origin;  // the last switch's time, from which the clock counts
  double next_switch, next_sample;
  u64 events;
  i32 item;  // its place in the chunk
  i32 sample, input;
  bool can_narrow;   // all constants fit float32
  bool past_origin;  // conditions on time are taken just after the origin, not at it
  bool slots_lag;    // its method holds newer counts than their slots do
};
static_assert(sizeof(Head) == HEAD_BYTES);

// What a chunk tells the host. The failed trajectory's variables follow it.
struct Tally {
  u64 progress;  // of the running trajectories, in PROGRESS_UNITs each
  u64 busy_places;  // on a GPU, those that the next slice starts
  u64 idle_threads, is_sparse;
  u64 events, started, finished;
  u64 failed, status, culprit, item;
  double time, value;
};

struct Tables;  // the method's, which extend `Model`
struct Task;    // what the trajectories of a chunk start from, are driven by and report

struct Launch {
  Head* heads;
  Slot* slots;
  double* results;
  Tally* tally;
  i64 slot_count;
  i64 result_stride;
  i64 items;
  i64 items_per_scenario;
  i64 first_scenario;
  i64 first_trajectory;
  u64 seed;
  u64 first_index;
  u64 max_events;
  u64 tolerates_failure;  // a failed trajectory just ends, and the others go on
};

// All that a chunk's trajectories share.
struct Context {
  Launch launch;
  u64 tables[STRUCT_WORDS], task[STRUCT_WORDS];
};

#ifdef __CUDACC__
// In constant memory its fields are operands, which cost neither a load nor a register.
__constant__ Context context;

struct Trajectory {
  Head* head;
  Slot* slots;
};

INLINE const Context& context_of(Trajectory) { return context; }
#else
struct Trajectory {
  const Context* context;
  Head* head;
  Slot* slots;
};

INLINE const Context& context_of(Trajectory t) { return *t.context; }
#endif

INLINE Trajectory trajectory_at(const Context& shared, i64 place) {
  const Launch& launch = shared.launch;
  Trajectory t;
#ifndef __CUDACC__
  t.context = &shared;
#endif
  t.head = launch.heads + place;
  t.slots = launch.slots + place / INTERLEAVE * INTERLEAVE * launch.slot_count + place % INTERLEAVE;
  return t;
}

INLINE const Launch& launch_of(Trajectory t) { return context_of(t).launch; }
INLINE const Model& model_of(Trajectory t) { return *(const Model*)context_of(t).tables; }
INLINE const Tables& tables_of(Trajectory t) { return *(const Tables*)context_of(t).tables; }
INLINE const Task& task_of(Trajectory t) { return *(const Task*)context_of(t).task; }
INLINE Head& head_of(Trajectory t) { return *in_global_memory(t.head); }
// Whether the chunk is to end early.
INLINE bool is_lost(const Launch& launch) { return launch.tally->failed && !launch.tolerates_failure; }

INLINE double& slot(Trajectory t, i64 index) { return in_global_memory(t.slots)[index * INTERLEAVE].wide; }
INLINE float& narrow_slot(Trajectory t, i64 index) { return in_global_memory(t.slots)[index * INTERLEAVE].narrow; }
INLINE i64& whole_slot(Trajectory t, i64 index) { return in_global_memory(t.slots)[index * INTERLEAVE].whole; }
INLINE bool running(Trajectory t) { return head_of(t).status == RUNNING; }
INLINE void finish(Trajectory t) { head_of(t).status = FINISHED; }

INLINE double& result(Trajectory t, i64 row) {
  return in_global_memory(launch_of(t).results)[row * launch_of(t).result_stride + head_of(t).item];
}

INLINE double last_reaction_time(Trajectory t) {
  return lesser(head_of(t).origin + duration_of(head_of(t).clock), head_of(t).next_switch);
}

OUTLINE void fail(Trajectory t, Status status, i64 culprit, double time, double value) {
  head_of(t).status = status;
  Tally* tally = launch_of(t).tally;
  if (!claim_shared(tally->failed)) return;
  tally->status = status;
  tally->culprit = culprit;
  tally->item = head_of(t).item;
  tally->time = time;
  tally->value = value;
  double* variables = (double*)(tally + 1);
  ROLLED for (i64 i = 0; i < model_of(t).variable_count; ++i) variables[i] = slot(t, i);
}

// Rounds a value that is whole within 1e-9 to a count; false if it is none.
INLINE bool make_count(double& value) {
  const double whole = value < 0x1p52 ? round_down(value + 0.5) : value;
  const double tolerance = 1e-9 * greater(1.0, whole);
  if (!(magnitude(value - whole) <= tolerance && whole >= 0.0 && whole <= LARGEST_COUNT))
    return false;
  value = whole + 0.0;
  return true;
}

INLINE i64 scenario_of(Trajectory t) {
  return launch_of(t).first_scenario + head_of(t).item / (i32)launch_of(t).items_per_scenario;
}

INLINE i64 offset_of(Trajectory t) {
  return launch_of(t).first_trajectory + head_of(t).item % (i32)launch_of(t).items_per_scenario;
}

// A change of an input. A list of them ends with an infinite time.
struct Input {
  double time, value;
  i64 variable;
};

INLINE i32 apply_input(Trajectory t, Input input) {
  slot(t, input.variable) = input.value;
  return (i32)input.variable;
}

// The task's part.
INLINE void begin_task(Trajectory t);  // sets the head's random, origin and next_sample
INLINE bool resumes(Trajectory t);     // events at the origin have fired in an earlier run
INLINE double given_value(Trajectory t, i32 variable);  // NaN for the model's own
INLINE double next_input_time(Trajectory t);
INLINE i32 apply_next_input(Trajectory t);  // returns the variable that it set
INLINE void record_sample(Trajectory t);    // moves next_sample on, or finishes
INLINE const Array<double>& sample_times(Trajectory t);  // the head's `sample` counts through them
INLINE double share_done(Trajectory t);
// A task that sees each reaction, just after it, keeps trajectories out of a method's fastest loop,
// with the same bits. There or at a sample, it stops a trajectory by calling `finish`.
INLINE bool sees_reactions();
INLINE void see_reaction(Trajectory t, i32 channel);

INLINE double later_sample(Trajectory t, i64 ahead) {
  return at(sample_times(t), lesser(head_of(t).sample + ahead, sample_times(t).size - 1));
}

INLINE double end_time(Trajectory t) { return later_sample(t, sample_times(t).size); }

// The method's part.
INLINE void reset_method(Trajectory t);  // after anything but a reaction has changed the state
INLINE double total_propensity(Trajectory t);
INLINE void fire_reaction(Trajectory t, double total);  // by way of `is_kept` and `apply_channel`
