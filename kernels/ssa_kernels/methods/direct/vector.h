// The direct method on one CPU core, with a trajectory in each lane of a vector.
#pragma once

constexpr int PLACES = LANES;

struct Vector {
  HotState state;
  WideConstants constants;
  Real barrier;   // the next switch or a far sample, past which a lane cannot run
  u32 loaded;     // the lanes that hold a trajectory; the others compute garbage, unobserved
  i32 safe_steps;  // before any count might leave float32
  u32 wide;       // the lanes whose bases are not 0
};

struct Blockage {
  Clock<Real> next;
  u32 blocked, doubted;
};

template <class Assign>
INLINE void assign_parts(HotState& to, const HotState& from, Assign assign) {
  UNROLL for (int i = 0; i < LANE_VALUES; ++i) assign(to.counts[i], from.counts[i]);
  assign(to.random.a, from.random.a);
  assign(to.random.b, from.random.b);
  assign(to.random.c, from.random.c);
  assign(to.random.counter, from.random.counter);
  assign(to.clock.high, from.clock.high);
  assign(to.clock.low, from.clock.low);
  assign(to.draws.wait, from.draws.wait);
  assign(to.draws.phase, from.draws.phase);
  assign(to.draws.pick, from.draws.pick);
  if (THINS) assign(to.misses, from.misses);
}

// GCC would take the whole struct through the stack, which costs as much as several steps.
INLINE void copy_state(HotState& to, const HotState& from) {
  assign_parts(to, from, [](auto& old, auto fresh) { old = fresh; });
}

INLINE void commit_unblocked(HotState& state, const Proposal& proposal, Mask blocked) {
  HotState moved = state;
  commit(moved, proposal);
  assign_parts(state, moved, [blocked](auto& old, auto fresh) { old = blocked ? old : fresh; });
}

INLINE void note(Blockage& blockage, const Proposal& proposal, u32 blocked) {
  blockage.next.high = proposal.next.high;  // a struct's copy would go through the stack
  blockage.next.low = proposal.next.low;
  blockage.blocked = blocked;
  blockage.doubted = lanes_set(proposal.doubt);
}

// Runs until a lane is blocked. Returns the steps taken.
template <class Constants>
OUTLINE i32 run_hot(Vector& vector, i32 steps, Blockage& blockage) {
  HotState state;
  copy_state(state, vector.state);
  const Constants& constants = vector.constants;
  const u32 loaded = vector.loaded;
  blockage.blocked = 0;
  i32 left = steps;
  for (; left > 0; --left) {
    for (int plain = 0; plain < PLAIN_STEPS && left > 1; ++plain, --left) {
      const Proposal proposal = propose<true>(state, constants);
      commit_unblocked(state, proposal, is_blocked(proposal, constants));
    }
    notice_quiet_events(state, constants);
    const Proposal proposal = propose(state, constants);
    const u32 blocked = lanes_set(is_blocked(proposal, constants)) & loaded;
    if (__builtin_expect(blocked != 0, 0)) {
      note(blockage, proposal, blocked);
      break;
    }
    commit(state, proposal);
  }
  copy_state(vector.state, state);
  return steps - left;
}

// Where stops are dense, leaving the loop for each costs more than the steps do. There the lanes
// run on past their samples, which are then taken from a trail of the steps.
constexpr bool CAN_RUN_PAST = CHANNELS <= 32;
constexpr i32 PAST_STEPS = 8;

struct Footprint {
  Real counts[COUNTS];
  Clock<Real> until;  // when these counts ended; negative if they have not
};

struct Trail {
  Footprint steps[PAST_STEPS];
  i32 length;
  u32 sampled;  // the lanes that may have passed a sample
};

OUTLINE void run_past_samples(Vector& vector, i32 steps, Blockage& blockage, Trail& trail) {
  HotState state;
  copy_state(state, vector.state);
  const HotConstants& constants = vector.constants;
  const HotConstants at_barrier = {{}, vector.barrier};  // only its stop is read
  Mask sampled = {};
  for (i32 step = 0; step < steps; ++step) {
    notice_quiet_events(state, constants);
    const Proposal proposal = propose(state, constants);
    const Mask blocked = is_blocked(proposal, at_barrier);
    note(blockage, proposal, lanes_set(blocked) & vector.loaded);
    Footprint& footprint = trail.steps[step];
    UNROLL for (int i = 0; i < COUNTS; ++i) footprint.counts[i] = state.counts[i];
    commit_unblocked(state, proposal, blocked);
    const Clock<Real> until = folded(proposal.next);
    footprint.until.high = blocked ? real(-1.0f) : until.high;
    footprint.until.low = until.low;
    sampled |= footprint.until.high >= vector.constants.stop;
  }
  copy_state(vector.state, state);
  trail.length = steps;
  trail.sampled = lanes_set(sampled) & vector.loaded;
}

OUTLINE void unload(Vector& vector, int lane, Trajectory t) {
  if (vector.wide >> lane & 1) store_lane(vector.state, vector.constants, lane, t);
  else store_lane<HotConstants>(vector.state, vector.constants, lane, t);
  vector.loaded &= ~(1u << lane);
}

OUTLINE void unload_all(Vector& vector, const Context& context) {
  while (vector.loaded) {
    const int lane = __builtin_ctz(vector.loaded);
    const Trajectory t = trajectory_at(context, lane);
    unload(vector, lane, t);
    if (!running(t)) retire(t);  // it had passed max_events
  }
  vector.safe_steps = NARROW_LIMIT;
}

OUTLINE void resolve_close_call(Vector& vector, int lane, Trajectory t, Clock<float> next) {
  take_close_call(vector.state, vector.constants, lane, t, next);
}

// Takes one sample from that step of the trail or a later one. False if it lies past the trail.
INLINE bool sample_trail(Vector& vector, int lane, Trajectory t, const Trail& trail, i32 step) {
  for (;; ++step) {
    if (step == trail.length) return false;
    const Clock<Real>& until = trail.steps[step].until;
    const float high = until.high[lane];
    if (__builtin_expect(high > head_of(t).stop.high, 1) || !earlier({high, until.low[lane]}, head_of(t).stop)) break;
  }
  store_counts<HotConstants>(trail.steps[step].counts, vector.constants, lane, t);
  if (!RECORDING_EVENTS || running(t)) take_sample(t);
  if (running(t)) {
    set_stop(t);
    vector.constants.stop[lane] = head_of(t).stop.high;
    return true;
  }
  unload(vector, lane, t);
  retire(t);
  return false;
}

// In rounds of one sample a lane, so that all lanes search together and no branch is a guess.
OUTLINE i32 take_samples(Vector& vector, const Context& context, const Trail& trail) {
  i32 taken = 0;
  for (u32 lanes = trail.sampled; lanes;) {
    Mask first = splat<Mask>(trail.length);
    for (i32 step = trail.length - 1; step >= 0; --step)
      first = trail.steps[step].until.high >= vector.constants.stop ? splat<Mask>(step) : first;
    lanes &= lanes_set(first < trail.length);
    for (const int lane : SetLanes{lanes}) {
      ++taken;
      if (!sample_trail(vector, lane, trajectory_at(context, lane), trail, first[lane])) lanes &= ~(1u << lane);
    }
  }
  return taken;
}

INLINE float barrier_of(Trajectory t) {
  return clock_after(lesser(later_sample(t, SAMPLES_AT_ONCE), head_of(t).next_switch) - head_of(t).origin).high;
}

INLINE void unblock(Vector& vector, int lane, Trajectory t, const Blockage& blockage) {
  unload(vector, lane, t);
  if (!running(t)) return;
  if (blockage.doubted >> lane & 1) return careful_step(t);
  const Clock<float> next = {blockage.next.high[lane], blockage.next.low[lane]};
  const Outcome outcome = approach(t, folded(next));
  if (outcome == REACTS) resolve_close_call(vector, lane, t, next);
  if (outcome == SAMPLED) {  // the lane is as it was
    vector.constants.stop[lane] = head_of(t).stop.high;
    if (CAN_RUN_PAST && sample_times(t).size > SAMPLES_AT_ONCE) vector.barrier[lane] = barrier_of(t);
    vector.loaded |= 1u << lane;
  }
}

OUTLINE void set_bases(Vector& vector, int lane, Trajectory t, bool is_wide) {
  vector.wide = (vector.wide & ~(1u << lane)) | is_wide << lane;
  for (Real& base : vector.constants.bases) base[lane] = 0.0f;
  if (is_wide) split_counts(vector.state, vector.constants, lane, t);
}

// Loads empty lanes, and steps the trajectories that cannot be loaded. Returns the lanes in use.
INLINE u32 load_lanes(Vector& vector, u32 lanes, const Context& context, i32& work) {
  for (const int lane : SetLanes{lanes & ~vector.loaded}) {
    const Trajectory t = trajectory_at(context, lane);
    if (!fill(t, work)) {
      lanes &= ~(1u << lane);
    } else if (const Headroom room = headroom(t); room.steps) {
      load_lane(vector.state, vector.constants, lane, t);
      if (__builtin_expect(room.is_wide | (vector.wide >> lane & 1), 0)) set_bases(vector, lane, t, room.is_wide);
      if (CAN_RUN_PAST) vector.barrier[lane] = barrier_of(t);
      vector.loaded |= 1u << lane;
      vector.safe_steps = lesser(vector.safe_steps, room.steps);
    } else {
      take_careful_steps(t, 1, work);  // the very next may fit float32 again
      if (HAS_WINDOWS) work -= switch_work(context);
    }
  }
  return lanes;
}

struct Runner {
  Vector vector = {{}, {}, {}, 0, NARROW_LIMIT, 0};
  bool is_dense = false;

  void work_a_while(const Context& context) {
    u32 lanes = (1u << LANES) - 1;
    const i32 unblock_work = switch_work(context);
    for (i32 work = WORK_BETWEEN_LOOKS; work > 0 && lanes;) {
      if (lanes != vector.loaded) lanes = load_lanes(vector, lanes, context, work);
      if (!vector.loaded) continue;
      Blockage blockage;
      i32 taken = lesser(vector.safe_steps, PAST_STEPS);
      if (vector.wide & vector.loaded) {
        taken = run_hot<WideConstants>(vector, lesser(vector.safe_steps, WORK_BETWEEN_LOOKS), blockage);
      } else if (CAN_RUN_PAST && is_dense) {
        Trail trail;
        run_past_samples(vector, taken, blockage, trail);
        work -= (4 + context.launch.slot_count / 64) * take_samples(vector, context, trail);
        blockage.blocked &= vector.loaded;
        is_dense = blockage.blocked | trail.sampled;
      } else {
        taken = run_hot<HotConstants>(vector, lesser(vector.safe_steps, WORK_BETWEEN_LOOKS), blockage);
        is_dense = blockage.blocked && taken <= PAST_STEPS;
      }
      work -= taken;
      vector.safe_steps -= taken;
      for (const int lane : SetLanes{blockage.blocked}) {
        work -= unblock_work;
        const Trajectory t = trajectory_at(context, lane);
        const i32 sample = head_of(t).sample;
        unblock(vector, lane, t, blockage);
        work -= head_of(t).sample - sample;
        if (!running(t)) retire(t);
      }
      if (!vector.safe_steps) unload_all(vector, context);
    }
  }

  void rest(const Context& context) { unload_all(vector, context); }
};
