// The tables that describe a model. Each method extends them with its own.
//
// A trajectory keeps its numbers in slots: the variables first, then whatever the tables name. An
// operand is a slot's index, or the complement of a literal's.
#pragma once
#include "runtime/array.h"

struct Instruction {
  i32 op, slot, a, b, c;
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
  Routine trigger, priority;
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
  Array<i32> watched_events;  // those whose trigger a reaction can change
  i64 variable_count;
  i64 reads_time;
  i64 times_move;  // a reaction can move the next switch
};
