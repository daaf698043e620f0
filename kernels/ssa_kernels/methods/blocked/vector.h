// The blocked method on one CPU core. Vectors sum the blocks and search them, with a trajectory in
// each lane, and the tables are read one lane at a time.
#pragma once

constexpr int PLACES = LANES;
// In hot steps of a small model, as the driver counts work.
constexpr i32 STEP_WORK = 8 + CHANNELS / 16;

struct Runner {
  Real rows[ROWS] = {}, constants[CONSTANTS + 1] = {};
  Course course = {};
  u32 events[LANES] = {}, places[LANES] = {};
  u32 loaded = 0;  // the lanes that hold a trajectory; the others compute garbage, unobserved

  Column rows_of(int lane) { return {(float*)rows + lane}; }
  Column constants_in(int lane) { return {(float*)constants + lane}; }

  void unload(int lane, Trajectory t) {
    const u32 fired = events[lane];
    store_lane(course, rows_of(lane), lane, t, fired);
    events[lane] = 0;
    loaded &= ~(1u << lane);
    if (sees_reactions() && fired && running(t)) see_reaction(t, at(tables_of(t).channels, places[lane]));
  }

  // Loads empty lanes, and steps the trajectories that cannot be loaded. Returns the lanes in use.
  u32 load_lanes(u32 lanes, const Context& context, i32& work) {
    for (const int lane : SetLanes{lanes & ~loaded}) {
      const Trajectory t = trajectory_at(context, lane);
      if (!fill(t, work)) {
        lanes &= ~(1u << lane);
      } else if (load_lane(course, rows_of(lane), lane, t)) {
        for (int i = 0; i < CONSTANTS; ++i) constants_in(lane)[i] = constants_of(t)[i];
        loaded |= 1u << lane;
      } else {
        take_careful_steps(t, 1, work);
        work -= CHANNELS / 4;
      }
    }
    return lanes;
  }

  // Takes a step in each of those lanes. Returns those that cannot stay loaded.
  u32 fire(const Context& context, const Proposal& proposal, u32 lanes) {
    const Tables& model = *(const Tables*)context.tables;
    Real laws[BLOCK_SIZE] = {}, offset;
    for (const int lane : SetLanes{lanes}) {
      const u32* terms = &at(model.terms, proposal.block[lane] * BLOCK_SIZE);
      UNROLL for (int i = 0; i < BLOCK_SIZE; ++i) element(laws[i], lane) = law_of(terms[i], rows_of(lane), constants_in(lane));
    }
    const Word chosen = pick_in_block(laws, proposal.target, offset);
    move_on(course, proposal);
    u32 leaving = sees_reactions() ? lanes : 0;
    for (const int lane : SetLanes{lanes}) {
      if (!(offset[lane] < element(laws[chosen[lane]], lane))) continue;
      const u32 place = proposal.block[lane] * BLOCK_SIZE + chosen[lane];
      if (sees_reactions()) places[lane] = place;
      ++events[lane];
      if (!apply_effects(trajectory_at(context, lane), rows_of(lane), place)) leaving |= 1u << lane;
    }
    return leaving;
  }

  void release(const Context& context, u32 lanes) {
    for (const int lane : SetLanes{lanes}) {
      const Trajectory t = trajectory_at(context, lane);
      unload(lane, t);
      if (!running(t)) retire(t);
    }
  }

  void work_a_while(const Context& context) {
    u32 lanes = (1u << LANES) - 1;
    for (i32 work = WORK_BETWEEN_LOOKS; work > 0 && lanes; work -= STEP_WORK) {
      if (lanes != loaded) lanes = load_lanes(lanes, context, work);
      if (!loaded) continue;
      const Proposal proposal = propose(course, rows, constants);
      for (const int lane : SetLanes{lanes_set(proposal.is_blocked) & loaded}) {
        const Trajectory t = trajectory_at(context, lane);
        const i32 sample = head_of(t).sample;
        unload(lane, t);
        if (running(t)) unblock(t, {proposal.next.high[lane], proposal.next.low[lane]}, proposal.doubt[lane]);
        work -= STEP_WORK + head_of(t).sample - sample;
        if (!running(t)) retire(t);
      }
      release(context, fire(context, proposal, loaded));
    }
  }

  void rest(const Context& context) { release(context, loaded); }
};
