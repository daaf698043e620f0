// The tables that describe a model. Each method extends them with its own.
//
// A trajectory keeps its numbers in slots: the variables first, then whatever the tables name. An
// operand is a slot's index, or the complement of a literal's.
#pragma once
#include "runtime/array.h"

struct Instruction {
  i32 op, slot, a, b, c, d;
  u32 causes;  // it runs only if one of these bits has changed
};

struct Routine {
  i32 begin, end, result;
};

struct Initializer {
  i32 slot, is_count, is_needed;
  Routine value;
};

struct Change {
  i32 slot, amount;
};

struct Assignment {
  i32 slot, is_count, staging_slot;
  Routine value;
};

struct Event {
  i32 trigger_slot, pending_slot, initial_value, persistent, uses_trigger_time_values;
  i32 has_priority, first_assignment, end_assignment;
  i32 queue_slot, capacity, firing_size;  // with a delay
  Routine trigger, priority, delay;
};

// A condition that reactions can change, and the operand that has its value at the last switch.
struct Watch {
  i32 held;
  Routine condition;
};

struct RateRule {
  i32 slot, first_slot;
  Routine rate;
};

struct Thinned {
  i32 is_thinned;
  Routine law, bound;
};

// A trigger that varies smoothly: whether it holds throughout a part of a window, and anywhere in it.
struct Crossing {
  i32 event;
  Routine always, ever;
};

struct Copy {
  i32 slot, source;
};

struct Model {
  Array<Instruction> code;
  Array<double> literals;
  Array<Initializer> initializers;
  Array<Instruction> constants;
  Array<Routine> laws;
  Array<i32> first_change;
  Array<Change> changes;
  Array<Event> events;
  Array<Assignment> assignments;
  Array<Watch> watches;
  i64 variable_count;
  i64 reads_time;
  i64 times_move;  // a reaction can move the next switch
  i64 stopped_slot;
  // For windows.h.
  Array<RateRule> rate_rules;
  Array<Routine> hides_a_pulse;
  Array<Thinned> thinned;  // for each channel
  Array<Crossing> crossings;
  Array<Copy> copies;  // of the counts that a window was made for
  i64 window_slot, window_causes, longest_window;
};
