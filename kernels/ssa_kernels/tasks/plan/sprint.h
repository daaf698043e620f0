// Where a period has few reactions, leaving the hot loop for each sample and switch costs more than
// they do. A sprint keeps trajectories in their lanes, and takes them from stop to stop together. Its
// steps are the very same, so it can begin anywhere, and it ends at whatever is out of the ordinary.
#pragma once
#include "runtime/arithmetic/doubles.h"
#include "tasks/tiles.h"

constexpr bool CAN_SPRINT = !MAY_HAVE_EVENTS && !HAS_WINDOWS && !HAS_DRAWS && !COUNTERS && SPECIES <= 24 &&
                            CONSTANTS <= 64 && STEP_OPERATIONS <= 400;
constexpr i32 SPRINT_STEPS = 1024;
// With more reactions than this in a period, the method's own loops are faster.
constexpr float BUSY_PERIOD = 128.0f;

#ifdef __CUDACC__
#define EACH_SET(lane, mask) if (const i32 lane = 0; mask)

template <class Work>
INLINE void for_alike(Mask lanes, Word, Work work) {
  if (lanes) work(0, true);
}
#else
#define EACH_SET(lane, mask) for (const u32 lane : SetLanes{lanes_set(mask)})

// Works once on each set of the lanes that have the same key, and names one of them.
template <class Work>
INLINE void for_alike(Mask lanes, const Word& keys, Work work) {
  while (const u32 left = lanes_set(lanes)) {
    const Mask alike = lanes & (keys == keys[__builtin_ctz(left)]);
    work(__builtin_ctz(left), alike);
    lanes &= ~alike;
  }
}
#endif

struct Tile {
  HotState state;
  HotConstants constants;  // whose stop is the leg's
  Doubles origin, next_switch, next_sample, later_sample;
  Real stop, rough_origin;  // each lane's own; the origin counts from the first sample
  Real sample_stop;         // one that the lane may run past, or else negative
  Real seen[SPECIES];       // the counts there
  Word last_step;
  Clock<Real> next;
  Mask doubt, is_live, is_due, is_odd, runs_past;
  // What a lane holds in place of its head.
  Doubles cost;
  Word item, sample, wish, input;
};

// False if the trajectory runs, but cannot sprint.
INLINE bool enter_lane(Tile& tile, int lane, Trajectory t) {
  if (!running(t)) return true;
  const Headroom room = headroom(t);
  if (room.is_wide || room.steps <= SPRINT_STEPS) return false;
  const Head& head = head_of(t);
  load_lane(tile.state, tile.constants, lane, t);
  OF_LANE(tile.origin, lane) = head.origin;
  OF_LANE(tile.next_switch, lane) = head.next_switch;
  OF_LANE(tile.next_sample, lane) = head.next_sample;
  OF_LANE(tile.cost, lane) = cost_so_far(t);
  OF_LANE(tile.item, lane) = head.item;
  OF_LANE(tile.sample, lane) = head.sample;
  OF_LANE(tile.wish, lane) = first_wish(t) + head.sample;
  OF_LANE(tile.input, lane) = head.input;
  OF_LANE(tile.rough_origin, lane) = clock_after(head.origin - at(task_of(t).times, 0)).high;
  OF_LANE(tile.later_sample, lane) = later_sample(t, 1);
  OF_LANE(tile.last_step, lane) = head.random.counter + SPRINT_STEPS;
  OF_LANE(tile.is_live, lane) = -1;
  return true;
}

INLINE bool is_worth_a_sprint(const Tile& tile, float period) {
  return !any_lane(tile.is_live & !(propose(tile.state, tile.constants).total * period <= BUSY_PERIOD));
}

INLINE void leave_lane(const Tile& tile, int lane, Trajectory t) {
  if (!running(t)) return;
  Head& head = head_of(t);
  cost_so_far(t) = OF_LANE(tile.cost, lane);
  head.origin = OF_LANE(tile.origin, lane);
  head.next_switch = OF_LANE(tile.next_switch, lane);
  head.next_sample = OF_LANE(tile.next_sample, lane);
  head.sample = OF_LANE(tile.sample, lane);
  head.input = OF_LANE(tile.input, lane);
  head.random.counter = OF_LANE(tile.last_step, lane) - SPRINT_STEPS;  // from which the events are counted
  store_lane(tile.state, tile.constants, lane, t);
  if (!running(t)) return;
  if (head.sample == task_of(t).times.size) finish_plan(t);
  else set_stop(t);
}

INLINE Real sign_of(const Doubles& difference) { return narrowed(difference * doubles(0x1p1000)); }  // none rounds to 0
INLINE Real stop_at(const Tile& tile, const Doubles& time) { return narrowed((time - tile.origin) * doubles(1 / TICK)); }

// Waiting for the slowest lane at every stop wastes steps, so a lane runs past one sample if it can.
// None runs past `last`. Returns the earliest stop.
INLINE float set_stops(Tile& tile, Real last) {
  const Real first = stop_at(tile, tile.next_sample), second = stop_at(tile, tile.later_sample);
  tile.runs_past = tile.is_live & (first < lesser(second, last));
  tile.sample_stop = tile.runs_past ? first : real(-1.0f);
  tile.stop = lesser(tile.runs_past ? second : first, last);
  return -largest_lane(tile.is_live ? -(tile.rough_origin + tile.stop) : real(-0x1p127f));
}

// Lanes whose own stop is later only pause at the leg's end, which changes nothing for them.
INLINE void begin_leg(Tile& tile, float end) {
  tile.is_due = tile.is_live & (tile.rough_origin + tile.stop <= end);
  tile.constants.stop = tile.is_due ? tile.stop : tile.is_live ? lesser(end - tile.rough_origin, tile.stop) : real(-1.0f);
}

template <class T>
INLINE void renew(Mask lanes, T& old, T fresh) { old = lanes ? fresh : old; }

// Notes what a proposal tells of a sample. Returns the lanes that cannot take it.
INLINE Mask consider(Tile& tile, const Proposal& proposal) {
  const Real time = folded(proposal.next).high, sample = tile.sample_stop;
  UNROLL for (int i = 0; i < SPECIES; ++i) renew(sample >= 0.0f, tile.seen[i], tile.state.counts[i]);
  renew(!(proposal.doubt | (time <= sample)), tile.sample_stop, real(-1.0f));
  return is_blocked(proposal, tile.constants) | (time == sample) | (tile.state.random.counter == tile.last_step);
}

// The inputs' part of `switch_at`. False if the constants no longer fit the hot loop.
template <class Places>
INLINE bool change_inputs(Tile& tile, Mask lanes, Places trajectory_of) {
  tile.origin = chosen(lanes, tile.next_switch, tile.origin);
  EACH_SET(lane, lanes) {
    const Trajectory t = trajectory_of(lane);
    const double now = OF_LANE(tile.origin, lane);
    i32 input = OF_LANE(tile.input, lane);
    u32 changed = 0;
    ROLLED do changed |= variable_changed(apply_next_change(t, input));
    while ((OF_LANE(tile.next_switch, lane) = next_change_time(t, input)) <= now);
    OF_LANE(tile.input, lane) = input;
    const Model& model = model_of(t);
    interpret(t, model.constants.data, model.constants.size, model.literals.data, now, changed);
  }
  bool all_fit = true;
  UNROLL for (int i = 0; i < CONSTANTS; ++i) {
    if (!(task_of(trajectory_of(0)).touched >> i & 1)) continue;
    EACH_SET(lane, lanes) {
      const Trajectory t = trajectory_of(lane);
      float constant;
      if (!narrow_constant(t, i, constant)) head_of(t).can_narrow = all_fit = false;
      OF_LANE(tile.constants.values[i], lane) = narrow_slot(t, tables_of(t).first_narrowed_slot + i) = constant;
    }
  }
  return all_fit;
}

// The rest of `switch_at`, with `first_draws`.
INLINE void restart_clocks(Tile& tile, Mask lanes) {
  HotState& state = tile.state;
  Random<Word> random = state.random;
  renew(lanes, tile.last_step, tile.last_step + 2u);  // the words drawn here are no steps
  renew(lanes, tile.rough_origin, tile.rough_origin + tile.stop);
  renew(lanes, state.draws.phase, next_word(random) | 1u);
  renew(lanes, state.draws.wait, exponential<Real>(state.draws.phase));
  renew(lanes, state.draws.pick, next_word(random));
  renew(lanes, state.random.a, random.a);
  renew(lanes, state.random.b, random.b);
  renew(lanes, state.random.c, random.c);
  renew(lanes, state.random.counter, random.counter);
  renew(lanes, state.clock.high, real(0.0f));
  renew(lanes, state.clock.low, real(0.0f));
}

template <class Places>
INLINE Doubles signal_in(const Tile& tile, Mask lanes, i32 signal, const Real* counts, Places trajectory_of) {
  const Task& task = task_of(trajectory_of(0));
  if (task.factors.size) return sum_signal<SPECIES>(task, signal, [](double x) { return doubles(x); }, [&](int i) { return widened(counts[i]); });
  Doubles values = {};
  EACH_SET(lane, lanes) {
    UNROLL for (int i = 0; i < SPECIES; ++i) slot(trajectory_of(lane), i) = OF_LANE(counts[i], lane);
    OF_LANE(values, lane) = interpreted_signal(trajectory_of(lane), signal, OF_LANE(tile.sample, lane));
  }
  return values;
}

INLINE Doubles added_costs(const Task& task, Wish wish, Doubles values) {
  const Doubles miss = values - doubles(wish.target);
  if (!(bits_of(task.band) | task.is_pooled)) return doubles(wish.weight) * (miss * miss);
  EACH_LANE(lane) OF_LANE(values, lane) = added_cost(task, wish, OF_LANE(values, lane));
  return values;
}

template <class Places>
INLINE void take_samples(Tile& tile, Mask lanes, const Real* counts, Places trajectory_of) {
  const Task& task = task_of(trajectory_of(0));
  const Launch& launch = launch_of(trajectory_of(0));
  const i32 horizon = task.times.size;
  for_alike(lanes, tile.wish, [&](int first, Mask alike) {
    const i32 sample = OF_LANE(tile.sample, first);
    ROLLED for (i32 signal = 0; signal < (i32)task.tracked.size; ++signal) {
      const Doubles values = signal_in(tile, alike, signal, counts, trajectory_of);
      if (task.keeps_signals) {
        double* row = in_global_memory(launch.results) + (1 + signal * horizon + sample) * launch.result_stride;
        EACH_SET(lane, alike) row[OF_LANE(tile.item, lane)] = OF_LANE(values, lane);
      }
      const Wish wish = in_global_memory(task.wishes)[OF_LANE(tile.wish, first) + signal * horizon];
      tile.cost = chosen(alike, tile.cost + added_costs(task, wish, values), tile.cost);
    }
    tile.next_sample = chosen(alike, tile.later_sample, tile.next_sample);
    tile.later_sample = chosen(alike, doubles(at(task.times, lesser(sample + 2, horizon - 1))), tile.later_sample);
  });
  renew(lanes, tile.wish, tile.wish + 1u);
  renew(lanes, tile.sample, tile.sample + 1u);
  tile.is_live &= tile.sample != (u32)horizon;
}

// Returns the lanes that have clearly passed their stops. Any other that is due is left to the method.
template <class Places>
INLINE Mask end_leg(Tile& tile, Places trajectory_of) {
  take_samples(tile, tile.runs_past & (tile.sample_stop < 0.0f), tile.seen, trajectory_of);
  tile.is_odd = tile.is_due & (tile.doubt | (folded(tile.next).high <= tile.stop));
  return tile.is_due & !tile.is_odd;
}

// False if the sprint must end.
template <class Places>
INLINE bool take_stops(Tile& tile, Mask passed, Places trajectory_of) {
  const Real wait = sign_of(tile.next_switch - tile.next_sample);
  bool fits = true;
  if (const Mask switching = passed & (wait <= 0.0f); any_lane(switching)) {
    fits = change_inputs(tile, switching, trajectory_of);
    restart_clocks(tile, switching);
  }
  take_samples(tile, passed & (wait >= 0.0f), tile.state.counts, trajectory_of);
  return !any_lane(fits ? tile.is_odd : !Mask{});
}

// Stops that are within this of one another end the same leg.
INLINE float leeway(const Task& task) { return 0.01f * (float)task.period; }

INLINE bool may_sprint(Trajectory t) { return CAN_SPRINT && !model_of(t).reads_time && task_of(t).period < 0x1p60; }
