// What the tasks of an experiment share: every trajectory starts from a particle of a cell. The
// first row of the results is infinite until the trajectory has ended well.
#pragma once
#include "runtime/trajectory/state.h"

struct Cell {
  const double* cloud;  // [row of the state][particle]; null for a new cell
  u64 key;
  double start;
  i64 first_input;
};

struct Particles : State, Outputs {
  i64 stage, particles, first_spare_slot;
  Array<double> times;
  Array<Cell> cells;
  Array<Input> inputs;
};

// A task keeps some numbers of its own in slots after the model's.
constexpr int SPARE_SLOTS = 8, CELL = 0, PARTICLE = 1;

INLINE const Particles& particles_of(Trajectory t) { return (const Particles&)task_of(t); }
INLINE i64& spare(Trajectory t, int which) { return whole_slot(t, particles_of(t).first_spare_slot + which); }
INLINE const Cell& cell_of(Trajectory t) { return at(particles_of(t).cells, spare(t, CELL)); }

INLINE void begin_particle(Trajectory t, i64 cell, i64 particle, i64 draw) {
  spare(t, CELL) = cell;
  spare(t, PARTICLE) = particle;
  result(t, 0) = infinity();
  Head& head = head_of(t);
  head.random = seeded(cell_of(t).key, (u64)particles_of(t).stage << 32 | draw);
  head.origin = cell_of(t).start;
  head.next_sample = at(particles_of(t).times, 0);
  head.input = (i32)cell_of(t).first_input;
}

INLINE double particle_value(Trajectory t, i32 variable) {
  return saved_value(particles_of(t), cell_of(t).cloud, variable, 0, spare(t, PARTICLE));
}

INLINE bool resumes(Trajectory t) { return cell_of(t).cloud || cell_of(t).start != 0.0; }
INLINE const Array<double>& sample_times(Trajectory t) { return particles_of(t).times; }
INLINE double share_done(Trajectory) { return 0.0; }
INLINE bool sees_reactions() { return false; }
INLINE void see_reaction(Trajectory, i32) {}
