// The direct method's runner on a CPU core, with sprints wherever they pay.
#pragma once

namespace direct {
#include "methods/direct/vector.h"
}

#include "tasks/plan/sprint.h"

// Each step waits for the one before, so a core has time for a second vector's meanwhile.
constexpr int TILES = 2, PLACES = TILES * LANES;
#define WAITING_PLACES (CAN_SPRINT ? 1024 : 0)

#include "tasks/plan/forks.h"

// Returns the lanes that have moved.
INLINE Mask take_step(Tile& tile, const Proposal& proposal) {
  const Mask is_held = consider(tile, proposal);
  direct::commit_unblocked(tile.state, proposal, is_held);
  tile.next.high = proposal.next.high;
  tile.next.low = proposal.next.low;
  tile.doubt = proposal.doubt;
  return !is_held;
}

// A wait follows from its phase. Worked out only when it is due, it overlaps with the laws.
INLINE void renew_wait(Tile& tile) { tile.state.draws.wait = exponential<Real>(tile.state.draws.phase); }

// Until one of the tiles that are `running` has ended its leg. Returns a bit for each that has.
// GCC interleaves the two by itself on Arm. Before version 12, the attribute drops the other options.
#if defined(__x86_64__) && __GNUC__ >= 12
__attribute__((optimize("schedule-insns", "sched-pressure", "fp-contract=off")))
#endif
OUTLINE u32 run_legs(Tile* __restrict tiles, u32 running) {
  for (;;) {
    renew_wait(tiles[0]), renew_wait(tiles[1]);
    const Proposal first = propose(tiles[0].state, tiles[0].constants), second = propose(tiles[1].state, tiles[1].constants);
    const u32 ended = !any_lane(take_step(tiles[0], first)) | !any_lane(take_step(tiles[1], second)) << 1;
    if (ended & running) return ended & running;
  }
}

// What the method's runner does for a lane that is blocked.
OUTLINE void take_odd_step(const Tile& tile, int lane, Trajectory t) {
  if (tile.doubt[lane]) return careful_step(t);
  const Clock<float> next = {tile.next.high[lane], tile.next.low[lane]};
  if (approach(t, folded(next)) == REACTS) take_close_call(tile.state, tile.constants, lane, t, next);
}

// Takes one tile of trajectories after another through their legs.
struct Sprinter {
  Tile& tile;
  Forks& forks;
  const Context& context;
  int first_place;
  i32 children[LANES];  // each lane's next fork
  Doubles fork_times;

  Trajectory in_lane(int lane) const { return trajectory_at(context, first_place + lane); }
  void expect(int lane, const Fork& fork) { children[lane] = fork.item, fork_times[lane] = fork.time; }

  // Idle lanes are filled only when all are, so that they keep the same time. False if it cannot sprint.
  bool enter() {
    Tally& tally = *context.launch.tally;
    bool is_idle = true, fits = true;
    EACH_LANE(lane) is_idle &= !running(in_lane(lane));
    EACH_LANE(lane) {
      const Trajectory t = in_lane(lane);
      if (is_idle && (i64)tally.started < context.launch.items) {
        forks.resume_or_start(t, (i32)tally.started++);
        if (!running(t)) retire(t);
      }
      fits &= enter_lane(tile, lane, t);
      if (running(t)) expect(lane, forks.first_ahead(t));
    }
    if (fits && is_worth_a_sprint(tile, task_of(in_lane(0)).period)) return true;
    tile.is_live = Mask{};
    return false;
  }

  void begin() {
    const Real barrier = lesser(stop_at(tile, tile.next_switch), stop_at(tile, fork_times));
    begin_leg(tile, set_stops(tile, barrier) + leeway(task_of(in_lane(0))));
  }

  __attribute__((noinline)) void take_forks(int lane) {
    for (const double now = fork_times[lane]; fork_times[lane] == now;) {
      const Fork fork = {children[lane], now};
      forks.take(fork, in_lane(lane), [&](Trajectory copy) { leave_lane(tile, lane, copy); });
      expect(lane, forks.after(fork));
    }
  }

  // False if the lanes have to be left.
  bool end() {
    const auto trajectory_of = [this](int lane) { return in_lane(lane); };
    renew_wait(tile);
    const Mask passed = end_leg(tile, trajectory_of);
    // Without a switch or a fork the first is NaN, and `lesser` gives the second.
    const Real wait = lesser(sign_of(tile.next_switch - fork_times), sign_of(tile.next_sample - fork_times));
    EACH_SET(lane, passed & (wait >= 0.0f)) take_forks(lane);
    return take_stops(tile, passed & (wait <= 0.0f), trajectory_of) && any_lane(tile.is_live);
  }

  void leave() {
    EACH_LANE(lane) {
      const Trajectory t = in_lane(lane);
      if (!running(t)) continue;
      leave_lane(tile, lane, t);
      if (running(t) && tile.is_odd[lane]) take_odd_step(tile, lane, t);
      if (!running(t)) retire(t);
    }
    tile.is_live = Mask{};
  }
};

// In legs. A tile's trajectories may take SPRINT_STEPS in very few of them.
constexpr i32 SPRINT_WORK = 512, ENTRY_WORK = 32;

// Each tile goes at its own pace. False if the method has to take the next steps.
OUTLINE bool sprint(const Context& context) {
  Forks forks(context);
  Tile tiles[TILES] = {};
  Sprinter sprinters[TILES] = {{tiles[0], forks, context, 0}, {tiles[1], forks, context, LANES}};
  bool can_sprint = true;
  u32 running = 0;
  for (i32 work = 0, ended = (1 << TILES) - 1; ended; ended = running ? run_legs(tiles, running) : 0) {
    for (int i = 0; i < TILES; ++i) {
      if (!(ended >> i & 1)) continue;
      Sprinter& sprinter = sprinters[i];
      const bool may_go_on = ++work < SPRINT_WORK && can_sprint;
      if (running >> i & 1 && !(sprinter.end() && may_go_on)) sprinter.leave();
      if (may_go_on && !any_lane(tiles[i].is_live)) can_sprint = sprinter.enter(), work += ENTRY_WORK;
      running = (running & ~(1u << i)) | any_lane(tiles[i].is_live) << i;
      sprinter.begin();
    }
  }
  return can_sprint;
}

// Once it cannot sprint, it leaves the rest of the slice to the method, a vector at a time.
struct Runner {
  direct::Runner runners[TILES];
  bool sprints = true;

  static Context part_of(Context context, int tile) {
    const Trajectory first = trajectory_at(context, tile * LANES);
    context.launch.heads = first.head;
    context.launch.slots = first.slots;
    return context;
  }

  void work_a_while(const Context& context) {
    sprints &= may_sprint(trajectory_at(context, 0));
    if (CAN_SPRINT && sprints) sprints = sprint(context);
    for (int tile = 0; tile < TILES && !sprints; ++tile) runners[tile].work_a_while(part_of(context, tile));
  }

  void rest(const Context& context) {
    for (int tile = 0; tile < TILES; ++tile) runners[tile].rest(part_of(context, tile));
  }
};
