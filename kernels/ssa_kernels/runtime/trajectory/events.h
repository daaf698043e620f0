// SBML events: triggers, delays, priorities, persistence and cascades.
#pragma once
#include "runtime/trajectory/delays.h"

constexpr int LONGEST_CASCADE = 10000;

// The method says at compile time when there are none, so that their code is left out.
INLINE bool has_events(Trajectory t) { return MAY_HAVE_EVENTS && model_of(t).events.size; }

INLINE double trigger_value(Trajectory t, const Event& event) {
  return evaluate(t, event.trigger, head_of(t).origin) != 0.0;
}

INLINE bool reaction_changed_a_trigger(Trajectory t) {
  const Model& model = model_of(t);
  ROLLED for (i64 i = 0; MAY_HAVE_EVENTS && i < model.watches.size; ++i) {
    const Watch& watch = at(model.watches, i);
    if ((evaluate(t, watch.condition, head_of(t).origin) != 0.0) != operand(t, model.literals.data, watch.held)) return true;
  }
  return false;
}

// Computes the values to assign, all from one state. True if they are the ones staged before.
OUTLINE bool stage_assignments(Trajectory t, const Event& event) {
  bool same = true;
  ROLLED for (i32 i = event.first_assignment; i < event.end_assignment; ++i) {
    const Assignment& assignment = at(model_of(t).assignments, i);
    const double value = evaluate(t, assignment.value, head_of(t).origin);
    same &= slot(t, assignment.staging_slot) == value;
    slot(t, assignment.staging_slot) = value;
  }
  return same;
}

OUTLINE void schedule(Trajectory t, const Event& event, i64 index) {
  const double now = head_of(t).origin, delay = evaluate(t, event.delay, now);
  if (!(delay >= 0.0 && delay < infinity())) return fail(t, BAD_DELAY, index, now, delay);
  if (queue_length(t, event) == event.capacity) return fail(t, TOO_MANY_PENDING, index, now, event.capacity);
  if (event.uses_trigger_time_values) stage_assignments(t, event);
  enqueue(t, event, now + delay);
}

INLINE void queue_triggered_events(Trajectory t) {
  ROLLED for (i64 i = 0; i < model_of(t).events.size; ++i) {
    const Event& event = at(model_of(t).events, i);
    const double value = trigger_value(t, event);
    double& pending = slot(t, event.pending_slot);
    if (is_delayed(event)) {
      if (value > slot(t, event.trigger_slot)) schedule(t, event, i);
      if (value == 0.0 && !event.persistent) shorten_queue(t, event, 0);
      pending = next_due(t, event) <= head_of(t).origin;
    } else if (value > slot(t, event.trigger_slot)) {
      // There is room for one set of values, which two firings can share only if they agree.
      if (event.uses_trigger_time_values && !stage_assignments(t, event) && pending > 0.0)
        return fail(t, RETRIGGERED, i, head_of(t).origin, 0.0);
      pending += 1.0;
    }
    if (value == 0.0 && !event.persistent) pending = 0.0;
    slot(t, event.trigger_slot) = value;
  }
}

// The highest priority first, ties at random; then those without a priority, in the file's order.
INLINE i64 next_pending_event(Trajectory t) {
  i64 chosen = -1;
  double highest = -infinity();
  u32 ties = 0;
  ROLLED for (i64 i = 0; i < model_of(t).events.size; ++i) {
    const Event& event = at(model_of(t).events, i);
    if (slot(t, event.pending_slot) == 0.0) continue;
    if (chosen < 0) chosen = i;
    if (!event.has_priority) continue;
    const double priority = evaluate(t, event.priority, head_of(t).origin);
    if (priority > highest) {
      highest = priority;
      chosen = i;
      ties = 1;
    } else if (priority == highest && next_below(head_of(t).random, ++ties) == 0) {
      chosen = i;
    }
  }
  return chosen;
}

INLINE void fire_event(Trajectory t, const Event& event) {
  slot(t, event.pending_slot) -= 1.0;
  if (is_delayed(event)) dequeue(t, event);
  if (!event.uses_trigger_time_values) stage_assignments(t, event);
  u32 changed = 0;
  ROLLED for (i32 i = event.first_assignment; i < event.end_assignment; ++i) {
    const Assignment& assignment = at(model_of(t).assignments, i);
    double value = slot(t, assignment.staging_slot);
    if (assignment.is_count ? !make_count(value) : value != value)
      return fail(t, BAD_ASSIGNMENT, i, head_of(t).origin, value);
    slot(t, assignment.slot) = value;
    changed |= variable_changed(assignment.slot);
  }
  refresh_constants(t, changed);
}

OUTLINE void fire_due_events(Trajectory t) {
  ROLLED for (int fired = 0; running(t); ++fired) {
    queue_triggered_events(t);
    const i64 index = next_pending_event(t);
    if (index < 0 || !running(t)) return;
    if (fired == LONGEST_CASCADE) return fail(t, ENDLESS_EVENTS, index, head_of(t).origin, fired);
    fire_event(t, at(model_of(t).events, index));
  }
}
