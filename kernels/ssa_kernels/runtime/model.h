// The tables that describe a model. `packing.py` reads these declarations to fill them.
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

// A float64 operand that the hot loop reads as float32.
enum Narrowing { COEFFICIENT, NONNEGATIVE, SIGNED, REMAINDER };

struct Narrowed {
  i32 operand, narrowing;
};

// The propensity of a term's channel is its coefficient times the counts of its group's owner and
// of its partner, where it has them. `grouped.h` explains the rest.
enum Pairing { ALONE, OTHER, SELF_LESS_ONE, SELF_IF_TWO, GENERAL };

struct Term {
  i32 channel, coefficient, pairing, partner;
};

struct Group {
  i32 owner, first_term, end_term;
};

struct Dependent {
  i32 group, term;
};

// What to update when a species changes: ranges of groups, of `partnered` and of `general`.
struct Influence {
  i32 first_owned, first_partnered, first_general;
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
  Array<i32> state_slots;
  i64 variable_count;
  i64 reads_time;
  i64 times_move;  // a reaction can move the next switch
  // The direct method's.
  Array<Narrowed> narrowed;
  i64 first_narrowed_slot;
  i64 first_law_slot;
  // The grouped method's.
  Array<Term> terms;
  Array<Group> groups;
  Array<Influence> influences;
  Array<Dependent> partnered;
  Array<i32> general;
  i64 first_bound_slot;
  i64 first_rate_slot;
  i64 first_tree_slot;
  i64 first_leaf;
};
