// Runs filters for a slice of time, in place of a device's own `advance`. The tally's `progress` is 0
// once all have ended.
#pragma once
#include "tasks/likelihood/crew.h"

#ifdef __CUDACC__
// A warp's part of the phase: every so many tiles, or cells. False if the slice ended first.
INLINE bool do_share(Site site, Trajectory t, i32 rank, Member& member, const Slice& slice, u64& events) {
  const Task& task = task_at(site);
  const Crew& crew = crew_at(site);
  const i32 phase = crew.phase, lane = threadIdx.x % 32;
  const i32 count = phase == PREPARING ? crew.settings : phase == MOVING ? task.particles : phase == SCORING ? TILE * leg_at(site).sample_size : 0;
  ROLLED for (i32 first; (first = TILE * (rank + member.turns * (i32)task.crew_size)) < count;) {
    if (phase == PREPARING && first + lane < count) prepare_setting(t, first + lane);
    if (phase == SCORING) score_cell(site, first / TILE);
    if (phase == MOVING && !member.is_busy) {
      const i32 step = TILE * task.crew_size;
      const Dash dash = try_shortcut(site, first, step, member.patience);
      const u32 left = dash.left;
      member.turns += dash.turns - 1;
      events += dash.events;
      member.is_busy = left != 0;
      if (member.is_busy) head_of(t).events = 0;
      if (left >> lane & 1) start(t, first + (dash.turns - 1) * step + lane);
    }
    if (member.is_busy) {
      ROLLED while (any_lane(running(t))) {
        run_a_while(t, slice);
        if (any_lane(is_over(slice))) return false;
      }
      events += head_of(t).events;
      member.is_busy = false;
    }
    ++member.turns;
    if (any_lane(is_over(slice))) return false;
  }
  return true;
}

// Whether this warp is the last of its crew to come.
INLINE bool check_in(Site site) {
  meet_lanes();
  if (task_at(site).crew_size == 1) return true;
  __threadfence();
  meet_lanes();
  const bool is_last = any_lane(is_leader() && (take_number(crew_at(site).arrived) + 1) % task_at(site).crew_size == 0);
  __threadfence();
  return is_last;
}

// A warp that waits for its crew still ends with the slice, so nothing hangs on all running at once.
INLINE bool drive_warp(u32 warp, bool is_fresh, const Slice& slice) {
  if (32 * warp >= context.launch.items) return false;
  const Trajectory t = trajectory_at(context, 32 * warp + threadIdx.x % 32);
  const Task& task = task_of(t);
  const Site site = site_in(context, warp / (u32)task.crew_size);
  const bool is_alone = task.crew_size == 1;
  if (is_fresh) head_of(t).status = FINISHED, spare(t, SITE) = site.number;
  Member member = task.members[warp];
  volatile u64& epoch = crew_at(site).epoch;
  u64 events = 0;
  bool has_work = true;
  ROLLED do {
    if (!is_alone) {
      if (any_lane(epoch != member.epoch)) {
        __nanosleep(500);
        continue;
      }
      __threadfence();
    }
    if (!(has_work = crew_at(site).phase != DISMISSED)) break;
    if (!do_share(site, t, warp % (u32)task.crew_size, member, slice, events)) break;
    member.turns = 0;
    ++member.epoch;
    if (!check_in(site)) continue;
    conclude(site);
    if (is_alone) continue;
    __threadfence();
    meet_lanes();
    if (is_leader()) epoch = member.epoch;
  } while (!any_lane(is_over(slice)));
  Tally& tally = *context.launch.tally;
  add_for_warp(tally.events, events);
  if (is_leader()) task.members[warp] = member;
  if (has_work && is_leader()) tally.progress = 1;
  return has_work;
}
#else
// A core is a crew by itself. It goes through a leg's tiles, and then runs what they have left as a chunk.
struct Core {
  Context context;
  Site site;
  Member& member;
  double deadline;

  bool is_over() { return monotonic_seconds() >= deadline; }

  bool move() {
    Tally& tally = *context.launch.tally;
    i32* pending = scratch_at<i32>(site, task_at(site).pending_at);
    for (constexpr i32 STEP = ABREAST * TILE; STEP * member.turns < task_at(site).particles;) {
      const Dash dash = try_shortcut(site, STEP * member.turns, STEP, member.patience);
      member.turns += dash.turns;
      tally.events += dash.events;
      for (const i32 lane : SetLanes{dash.left}) pending[member.pending++] = STEP * (member.turns - 1) + lane;
      if (dash.events && is_over()) return false;
    }
    if (!member.pending) return true;
    if (!member.is_busy) tally.started = tally.finished = 0;
    member.is_busy = true;
    context.launch.items = member.pending;
    Runner runner;
    do runner.work_a_while(context);
    while ((i64)tally.finished < member.pending && !is_over());
    runner.rest(context);
    return (i64)tally.finished == member.pending;
  }

  bool do_phase() {
    const Crew& crew = crew_at(site);
    if (crew.phase == MOVING) return move();
    const i64 count = crew.phase == PREPARING ? crew.settings : crew.phase == SCORING ? leg_at(site).sample_size : 0;
    while (member.turns < count) {
      if (crew.phase == PREPARING) prepare_setting(trajectory_at(context, 0), member.turns++);
      else score_cell(site, member.turns++);
      if (is_over()) return false;
    }
    return true;
  }
};

EXPORT void advance(const Context& context, double seconds, i32 fresh) {
  const Task& task = *(const Task*)context.task;
  Core core = {context, site_in(context, 0), *task.members, monotonic_seconds() + seconds};
  if (fresh) *context.launch.tally = Tally{};
  for (int place = 0; fresh && place < PLACES; ++place) {
    const Trajectory t = trajectory_at(context, place);
    finish(t);
    spare(t, SITE) = 0;
  }
  while (crew_at(core.site).phase != DISMISSED && core.do_phase()) {
    core.member = {0, 0, 0, 0, core.member.patience};
    conclude(core.site);
    if (core.is_over()) break;
  }
  context.launch.tally->progress = crew_at(core.site).phase != DISMISSED;
}
#endif
