// The pending firings of a delayed event: a binary heap by time, in the variables that
// `delays.py` lays out. What is not in use stays zero, so that equal states have equal values.
#pragma once
#include "runtime/interpreter.h"

// A request may have set it to anything.
INLINE i32 queue_length(Trajectory t, const Event& event) {
  return (i32)lesser(greater(slot(t, event.queue_slot), 0.0), (double)event.capacity);
}

// Part 0 of a firing is its time, and the values that it will assign follow.
INLINE double& queued(Trajectory t, const Event& event, i32 firing, i32 part = 0) {
  return slot(t, event.queue_slot + 1 + firing * event.firing_size + part);
}

INLINE double& staged(Trajectory t, const Event& event, i32 part) {
  return slot(t, at(model_of(t).assignments, event.first_assignment + part - 1).staging_slot);
}

INLINE bool is_delayed(const Event& event) { return HAS_DELAYS && event.capacity; }

INLINE double next_due(Trajectory t, const Event& event) {
  return is_delayed(event) && queue_length(t, event) ? queued(t, event, 0) : infinity();
}

INLINE void copy_firing(Trajectory t, const Event& event, i32 to, i32 from) {
  ROLLED for (i32 part = 0; part < event.firing_size; ++part) queued(t, event, to, part) = queued(t, event, from, part);
}

INLINE void shorten_queue(Trajectory t, const Event& event, i32 length) {
  ROLLED for (i32 part = (queue_length(t, event) - length) * event.firing_size; part-- > 0;) queued(t, event, length, part) = 0.0;
  slot(t, event.queue_slot) = length;
}

// With the staged values. There must be room.
INLINE void enqueue(Trajectory t, const Event& event, double due) {
  i32 place = queue_length(t, event);
  slot(t, event.queue_slot) = place + 1;
  ROLLED for (; place && due < queued(t, event, (place - 1) / 2); place = (place - 1) / 2) copy_firing(t, event, place, (place - 1) / 2);
  queued(t, event, place) = due;
  ROLLED for (i32 part = 1; part < event.firing_size; ++part) queued(t, event, place, part) = staged(t, event, part);
}

// Stages the first firing's values.
INLINE void dequeue(Trajectory t, const Event& event) {
  ROLLED for (i32 part = 1; part < event.firing_size; ++part) staged(t, event, part) = queued(t, event, 0, part);
  const i32 last = queue_length(t, event) - 1;
  i32 place = 0;
  ROLLED for (i32 child; (child = 2 * place + 1) < last; place = child) {
    child += child + 1 < last && queued(t, event, child + 1) < queued(t, event, child);
    if (queued(t, event, last) < queued(t, event, child)) break;
    copy_firing(t, event, place, child);
  }
  copy_firing(t, event, place, last);
  shorten_queue(t, event, last);
}
