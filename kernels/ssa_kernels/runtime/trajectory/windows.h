// What varies smoothly: laws and triggers that read the time, and rate rules.
//
// Each switch opens a window, and the window's end is a switch. A method sees, in place of a law
// that varies, a bound from interval arithmetic that holds throughout the window. A reaction that it
// then proposes is kept with the probability law / bound, and is otherwise a miss. This thinning
// (Lewis and Shedler 1979) is exact for any windows, so their lengths only decide the cost.
#pragma once
#include "runtime/trajectory/events.h"
#include "runtime/trajectory/rate_rules.h"

enum WindowSlot { BEGIN, END, PART_BEGIN, PART_END, PER_LENGTH, TRIED_LENGTH, NEXT_LENGTH, MISSES, POINTS, SHORT_STEPS };

// After so many misses, a window gives way to a shorter one, whose bounds are closer.
constexpr int MOST_MISSES = 512;
// Rules are too stiff when so many steps in a row are each under this share of the time left.
constexpr double MOST_SHORT_STEPS = 1e5, SHORT_STEP = 1e-7;
// Or when a few of the shortest steps are each off by so many tolerances. One is a jump in a rate.
constexpr double WILD_ERROR = 1e4, MOST_WILD_STEPS = 3;
// A window that has to be shorter than time can resolve is a point: its bounds are the values at its
// start. A few pass a pole of a bound, as in a/b from a = b = 0. So many mean that no bound will do.
constexpr double MOST_POINTS = 1e4;

INLINE double& window(Trajectory t, WindowSlot which) { return slot(t, model_of(t).window_slot + which); }
INLINE bool is_spent(Trajectory t) { return HAS_WINDOWS && window(t, MISSES) >= MOST_MISSES; }
INLINE double shortest_length(Trajectory t) { return fused(magnitude(head_of(t).origin), 0x1p-44, 0x1p-100); }
INLINE double share_at(Trajectory t, double time) { return (time - window(t, BEGIN)) * window(t, PER_LENGTH); }

// Puts the rate rules' values at that time in their variables' slots.
INLINE void flow_to(Trajectory t, double time) {
  if (HAS_RATE_RULES && window(t, PER_LENGTH) > 0.0) move_rules(t, share_at(t, time));
}

INLINE void begin_windows(Trajectory t) {
  ROLLED for (i32 i = BEGIN; i <= SHORT_STEPS; ++i) window(t, (WindowSlot)i) = 0.0;
  window(t, NEXT_LENGTH) = HAS_RATE_RULES ? 1.0 : 16.0;  // not from the sample times, which must not matter
}

INLINE void close_window(Trajectory t, double now) {
  if (window(t, PER_LENGTH) == 0.0) return;
  flow_to(t, now);
  double& next = window(t, NEXT_LENGTH);
  if (is_spent(t)) next = 0.125 * (window(t, END) - window(t, BEGIN));
  else if (now < window(t, END)) next = lesser(next, window(t, TRIED_LENGTH));
  window(t, PER_LENGTH) = 0.0;
}

INLINE bool has_crossed(Trajectory t, double time) {
  flow_to(t, time);
  ROLLED for (i64 i = 0; i < model_of(t).crossings.size; ++i) {
    const Event& event = at(model_of(t).events, at(model_of(t).crossings, i).event);
    if ((evaluate(t, event.trigger, time) != 0.0) != slot(t, event.trigger_slot)) return true;
  }
  return false;
}

INLINE void look_at_part(Trajectory t, double first, double last) {
  window(t, PART_BEGIN) = first;
  window(t, PART_END) = last;
  if (HAS_RATE_RULES) enclose_rules(t, share_at(t, first), share_at(t, last), PART_LOW);
}

INLINE bool may_cross(Trajectory t, double first, double last) {
  look_at_part(t, first, last);
  ROLLED for (i64 i = 0; i < model_of(t).crossings.size; ++i) {
    const Crossing crossing = at(model_of(t).crossings, i);
    const double held = slot(t, at(model_of(t).events, crossing.event).trigger_slot);
    if (evaluate(t, held ? crossing.always : crossing.ever, first) != held) return true;
  }
  return false;
}

// Some moment in between at which a trigger changes, given that one has by `last`.
OUTLINE double some_crossing(Trajectory t, double first, double last) {
  ROLLED for (int halving = 0; halving < 64; ++halving) {
    const double middle = first + 0.5 * (last - first);
    if (middle == first || middle == last) break;
    if (has_crossed(t, middle)) last = middle;
    else first = middle;
  }
  return last;
}

// The first moment up to `end` at which a trigger changes, or how far it is sure that none does.
// A trigger that intervals cannot decide in 256 looks, such as x > x, is taken on the word of a point,
// a 64th of the window on.
OUTLINE double first_crossing(Trajectory t, double end) {
  const double begin = head_of(t).origin, length = end - begin;
  const double finest = shortest_length(t) + 0x1p-44 * length;
  double clear = begin, stride = length;
  ROLLED for (int looks = 0;; ++looks) {
    const bool is_stuck = looks == 256;
    if (is_stuck && clear - begin >= length / 64) return clear;
    const double ahead = is_stuck ? greater(clear, begin + length / 64) : lesser(clear + stride, end);
    const bool is_finest = is_stuck || stride <= finest;
    if (is_stuck || may_cross(t, clear, ahead)) {
      // Points are far cheaper than intervals, and the crossing that they find is mostly the first.
      if ((is_finest || looks == 0) && has_crossed(t, ahead)) {
        const double found = some_crossing(t, clear, ahead);
        if (is_finest || !may_cross(t, clear, greater(clear, found - finest))) return found;
      }
      if (!is_finest) {
        stride /= 2;
        continue;
      }
    }
    if (ahead == end || is_stuck) return ahead;
    clear = ahead;
    stride *= 2;
  }
}

INLINE bool hides_a_pulse(Trajectory t, double end) {
  if (!model_of(t).hides_a_pulse.size) return false;
  window(t, PART_BEGIN) = head_of(t).origin;
  window(t, PART_END) = end;
  enclose_rules(t, 0.0, 1.0, PART_LOW);
  FOR_EACH_RULE(rule) rule_slot(t, rule, PART_FIRST) = rule_slot(t, rule, COEFFICIENTS);
  ROLLED for (i64 i = 0; i < model_of(t).hides_a_pulse.size; ++i)
    if (evaluate(t, at(model_of(t).hides_a_pulse, i), end) != 0.0) return true;
  return false;
}

// About 0.9 error^(-1/5), from the error's bits.
INLINE double step_factor(double error) {
  const i64 one = bits_of(1.0);
  return lesser(greater(0.87 * from_bits((u64)(one - ((i64)bits_of(error) - one) / 5)), 0.125), 4.0);
}

// It ends by the next switch, and becomes that.
OUTLINE void open_window(Trajectory t) {
  const Model& model = model_of(t);
  Head& head = head_of(t);
  const double begin = head.origin, limit = head.next_switch, shortest = shortest_length(t);
  double tried = lesser(window(t, NEXT_LENGTH), operand(t, model.literals.data, model.longest_window));
  const bool is_point = window(t, NEXT_LENGTH) < 0.75 * shortest;
  if (HAS_RATE_RULES) begin_rules(t, 4.0 * shortest);
  double end, factor = 4.0;
  ROLLED for (;; tried = (end - begin) * factor) {
    tried = greater(tried, shortest);
    end = lesser(begin + tried, limit);
    if (!HAS_RATE_RULES) break;
    Integrated step = integrate(t, end - begin);
    if (step.error <= 1.0 && hides_a_pulse(t, end)) step.error = 32.0;
    factor = step_factor(step.error);
    if (step.error > 1.0 && tried > shortest) continue;
    if (step.error == infinity()) return fail(t, BAD_RATE, step.worst_slot, begin, 0.0);
    double& short_steps = window(t, SHORT_STEPS);
    if (step.error > WILD_ERROR) short_steps += MOST_SHORT_STEPS / MOST_WILD_STEPS;
    else short_steps = tried < SHORT_STEP * (end_time(t) - begin) ? short_steps + 1.0 : 0.0;
    if (short_steps > MOST_SHORT_STEPS) return fail(t, TOO_STIFF, step.worst_slot, begin, tried);
    break;
  }
  window(t, TRIED_LENGTH) = tried;
  window(t, NEXT_LENGTH) = greater(end == limit ? tried : tried * factor, shortest);
  window(t, BEGIN) = begin;
  window(t, PER_LENGTH) = 1.0 / (end - begin);
  window(t, MISSES) = 0.0;
  window(t, POINTS) += is_point;
  if (MAY_HAVE_EVENTS && model.crossings.size) {
    const double whole = end;
    if ((end = first_crossing(t, end)) < whole) window(t, NEXT_LENGTH) = lesser(window(t, NEXT_LENGTH), tried);
  }
  window(t, END) = is_point ? begin : end;
  if (HAS_RATE_RULES) enclose_rules(t, 0.0, share_at(t, window(t, END)), LOW);
  ROLLED for (i64 i = 0; i < model.copies.size; ++i) slot(t, at(model.copies, i).slot) = slot(t, at(model.copies, i).source);
  refresh_constants(t, model.window_causes);
  head.next_switch = end;
}

// A bound that is not finite spends the window, so that a shorter one follows. False if none can.
INLINE bool shortens_window(Trajectory t, double bound) {
  if (!HAS_WINDOWS || bound < 0.0) return false;
  window(t, MISSES) = MOST_MISSES;
  return window(t, END) > window(t, BEGIN) && window(t, POINTS) < MOST_POINTS;
}
