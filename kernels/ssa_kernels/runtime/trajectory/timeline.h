// A trajectory's course through time: its start, its samples, its switches and its reactions.
//
// A switch is a moment at which something other than a reaction changes the state: an input, an
// event, a condition on time, or a window's end. It restarts the clock and redraws the wait, which is
// exact because waits have no memory. A sample does neither, so the sample grid cannot affect a trajectory.
#pragma once
#include "runtime/trajectory/windows.h"

INLINE void set_stop(Trajectory t) {
  Head& head = head_of(t);
  head.stop = clock_after(lesser(head.next_sample, head.next_switch) - head.origin);
}

INLINE void take_sample(Trajectory t) {
  flow_to(t, head_of(t).next_sample);
  record_sample(t);
}

INLINE bool has_stopped(Trajectory t) { return HAS_STOP && slot(t, model_of(t).stopped_slot) != 0.0; }

INLINE void settle(Trajectory t, u32 changed) {
  refresh_constants(t, changed);
  if (has_events(t) && !has_stopped(t)) fire_due_events(t);
  while (has_stopped(t) && running(t)) record_sample(t);
}

OUTLINE void switch_at(Trajectory t, double now, u32 changed) {
  Head& head = head_of(t);
  if (HAS_WINDOWS) close_window(t, now);
  head.past_origin &= now == head.origin;
  head.origin = now;
  head.clock = {0.0f, 0.0f};
  double next_input;
  while ((next_input = next_input_time(t)) <= now && !has_stopped(t)) changed |= variable_changed(apply_next_input(t));
  settle(t, changed);
  while (running(t) && head.next_sample <= now) record_sample(t);
  if (!running(t)) return;
  // `time > 5` turns true only now, after the sample at 5.
  if (model_of(t).reads_time && !head.past_origin) {
    head.past_origin = true;
    settle(t, 0);
    if (!running(t)) return;
  }
  head.next_switch = lesser(head.next_switch, next_input);
  ROLLED for (i64 i = 0; HAS_DELAYS && i < model_of(t).events.size; ++i)
    head.next_switch = lesser(head.next_switch, next_due(t, at(model_of(t).events, i)));
  if (HAS_WINDOWS) open_window(t);
  if (HAS_WINDOWS && !running(t)) return;
  set_stop(t);
  head.draws = first_draws(head.random);
  reset_method(t);
}

INLINE void initialize_variables(Trajectory t) {
  ROLLED for (i64 i = 0; i < model_of(t).initializers.size; ++i) {
    const Initializer& variable = at(model_of(t).initializers, i);
    double value = given_value(t, variable.slot);
    if (value != value) value = evaluate(t, variable.value, head_of(t).origin);
    if (value != value && variable.is_needed)
      return fail(t, UNSET_VALUE, variable.slot, head_of(t).origin, value);
    if (variable.is_count && !make_count(value))
      return fail(t, BAD_INITIAL_COUNT, variable.slot, head_of(t).origin, value);
    slot(t, variable.slot) = value;
  }
}

// Inputs at the very start come after this, so that they are changes which can trigger events.
INLINE void initialize_events(Trajectory t) {
  while (next_input_time(t) < head_of(t).origin) apply_next_input(t);
  refresh_constants(t, ALL_CHANGED);
  ROLLED for (i64 i = 0; i < model_of(t).events.size; ++i) {
    const Event& event = at(model_of(t).events, i);
    slot(t, event.trigger_slot) = resumes(t) ? trigger_value(t, event) : event.initial_value;
    slot(t, event.pending_slot) = 0.0;
  }
  if (has_stopped(t)) return;
  fire_due_events(t);
  if (!HAS_STOP) return;
  // The stop, which is the last event, is judged anew once those inputs have come.
  slot(t, model_of(t).stopped_slot) = 0.0;
  slot(t, at(model_of(t).events, model_of(t).events.size - 1).trigger_slot) = 0.0;
}

OUTLINE void start(Trajectory t, i32 item) {
  head_of(t) = Head{};
  head_of(t).item = item;
  begin_task(t);
  if (HAS_WINDOWS) begin_windows(t);
  initialize_variables(t);
  if (running(t) && has_events(t)) initialize_events(t);
  if (running(t)) switch_at(t, head_of(t).origin, ALL_CHANGED);
}

enum Outcome { REACTS, SAMPLED, INTERRUPTED };
constexpr int SAMPLES_AT_ONCE = 256;  // lest a fine grid hold up the end of a slice

// Deals with whatever comes before a reaction at `next`, a folded clock. Unless that interrupts
// the trajectory, which then proposes anew, the reaction is still due.
INLINE Outcome approach(Trajectory t, Clock<float> next) {
  Head& head = head_of(t);
  Outcome outcome = REACTS;
  for (int taken = 0; !earlier(next, head.stop); ++taken) {
    if (taken == SAMPLES_AT_ONCE) return INTERRUPTED;
    if (head.next_switch <= head.next_sample) {
      switch_at(t, head.next_switch, 0);
      return INTERRUPTED;
    }
    take_sample(t);
    if (!running(t)) return INTERRUPTED;
    set_stop(t);
    outcome = SAMPLED;
  }
  return outcome;
}

INLINE void count_events(Trajectory t, u32 events) {
  if ((head_of(t).events += events) <= launch_of(t).max_events) return;
  head_of(t).events = launch_of(t).max_events + 1;  // how far it overshot depends on the slices
  fail(t, TOO_MANY_EVENTS, 0, last_reaction_time(t), 0.0);
}

INLINE void apply_channel(Trajectory t, i32 channel) {
  const Model& model = model_of(t);
  const i32 end = at(model.first_change, channel + 1);
  ROLLED for (i32 i = at(model.first_change, channel); i < end; ++i) {
    const Change change = at(model.changes, i);
    const double count = slot(t, change.slot), amount = change.amount;
    if (count > LARGEST_COUNT - amount || count < -amount)
      return fail(t, COUNT_OUT_OF_RANGE, channel, last_reaction_time(t), change.slot);
    slot(t, change.slot) = count + amount;
  }
  count_events(t, 1);
  if (sees_reactions() && running(t)) see_reaction(t, channel);
}

// A law's value, or 0 after failing the trajectory if it is no propensity.
INLINE double checked_law(Trajectory t, i32 channel, double value) {
  if (value >= 0.0 && value < LARGEST_PROPENSITY) return value;
  if (!shortens_window(t, value)) fail(t, BAD_LAW, channel, last_reaction_time(t), value);
  return 0.0;
}

INLINE bool is_thinned(Trajectory t, i32 channel) { return HAS_WINDOWS && at(model_of(t).thinned, channel).is_thinned; }

// Whether a reaction that was proposed under that bound fires, at the clock's time.
OUTLINE bool is_kept(Trajectory t, i32 channel, double bound) {
  const double now = last_reaction_time(t);
  flow_to(t, now);
  const double law = evaluate(t, at(model_of(t).thinned, channel).law, now);
  if (!(law >= 0.0 && law < LARGEST_PROPENSITY)) return fail(t, BAD_LAW, channel, now, law), false;
  const Random<u32> hash = philox(head_of(t).random, 2);
  if (unit_interval(hash.a, hash.b) * bound < law) return true;
  window(t, MISSES) += 1.0;
  return false;
}

// One step wholly in float64: the next reaction, or the switch that comes before it.
OUTLINE void careful_step(Trajectory t) {
  Head& head = head_of(t);
  if (is_spent(t) || reaction_changed_a_trigger(t)) return switch_at(t, last_reaction_time(t), 0);
  const double total = total_propensity(t);
  if (!running(t) || is_spent(t)) return;
  const float per_total = (float)(1.0 / magnitude(total));
  const Clock<float> next = folded(advanced(folded(head.clock), head.draws.wait, per_total));
  if (approach(t, next) == INTERRUPTED) return;
  head.clock = next;
  const u64 events = head.events;
  fire_reaction(t, total);
  const bool keeps_window = HAS_WINDOWS && head.events == events;  // so that misses add up
  if (model_of(t).times_move && running(t) && !keeps_window) return switch_at(t, last_reaction_time(t), ALL_CHANGED);
  draw_next(head.draws, head.random);
}
