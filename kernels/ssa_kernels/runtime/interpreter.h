// Evaluates a model's expressions in float64, from tables.
#pragma once
#include "runtime/arithmetic/distributions.h"
#include "runtime/trajectory/trajectory.h"

enum Op {
  TIME, NEG, ABS, SQRT, EXP, LOG, SIN, COS, ATAN, FLOOR, FACTORIAL, NOT,
  ADD, SUB, MUL, DIV, POW, MIN, MAX, LT, LE, EQ, AND, OR, SELECT, TIME_SIGN, TIME_FLOOR,
  LOG_TO_BASE,
  DRAW_UNIFORM, DRAW_NORMAL, DRAW_GAMMA, DRAW_POISSON, DRAW_BINOMIAL,
};

// What has changed: the variables share all bits but the last, which is time's.
constexpr u32 TIME_CHANGED = 0x80000000, ALL_CHANGED = 0xffffffff;
constexpr i32 VARIABLE_BITS = 31;
INLINE u32 variable_changed(i32 variable) { return 1u << variable % VARIABLE_BITS; }

INLINE double operand(Trajectory t, const double* literals, i32 index) {
  return *in_global_memory(index >= 0 ? &slot(t, index) : literals + ~index);
}

// The sign of now - moment. A moment that is still to come becomes a switch.
INLINE double time_sign(Trajectory t, double now, double moment) {
  if (moment > now) {
    head_of(t).next_switch = lesser(head_of(t).next_switch, moment);
    return -1.0;
  }
  return moment < now || head_of(t).past_origin ? 1.0 : 0.0;
}

// floor((slope time + intercept) / divisor), decided by the very moments that become switches.
OUTLINE double time_floor(Trajectory t, double now, double slope, double intercept, double divisor) {
  const double estimate = round_down((slope * now + intercept) / divisor);
  if (slope == 0.0) return estimate;
  const double direction = (slope > 0.0) == (divisor > 0.0) ? 1.0 : -1.0;
  int reached = 0;
  ROLLED for (int step = -1; step <= 2; ++step)
    reached += direction * time_sign(t, now, ((estimate + step) * divisor - intercept) / slope) >= 0;
  return reached == 0 || reached == 4 ? not_a_number() : estimate + (reached - 2);
}

// NaN if its arguments allow none, or if its bounds leave next to no room.
OUTLINE double draw(Trajectory t, const Instruction& next, const double* literals) {
  Random<u32>& random = head_of(t).random;
  if (next.op == DRAW_UNIFORM) return greater(next_uniform(random), 0x1p-54);
  const double a = operand(t, literals, next.a), b = operand(t, literals, next.b), c = operand(t, literals, next.c);
  const double low = next.op == DRAW_NORMAL ? a : next.op == DRAW_BINOMIAL ? c : b;
  const double high = next.op == DRAW_NORMAL ? b : next.op == DRAW_BINOMIAL ? operand(t, literals, next.d) : c;
  double trials = a;
  if (next.op != DRAW_NORMAL && !(a >= 0.0 && a <= LARGEST_COUNT)) return not_a_number();
  if (next.op == DRAW_BINOMIAL && !(make_count(trials) && b >= 0.0 && b <= 1.0)) return not_a_number();
  ROLLED for (int attempt = 0; attempt < 100000 && low <= high; ++attempt) {
    double value;
    if (next.op == DRAW_GAMMA) value = next_gamma(random, a);
    else if (next.op == DRAW_POISSON) value = next_poisson(random, a);
    else if (next.op == DRAW_BINOMIAL) value = next_binomial(random, trials, b);
    else if (low >= 1.0) value = next_normal_tail(random, low);
    else value = high <= -1.0 ? -next_normal_tail(random, -high) : next_normal(random);
    if (value >= low && value <= high) return value;
  }
  return not_a_number();
}

// Whole for an exact power, which the quotient alone may miss by its last bit.
OUTLINE double log_to_base(double x, double base) {
  const double quotient = log64(x) / log64(base), nearest = round_down(quotient + 0.5);
  if (!(magnitude(quotient - nearest) <= 0x1p-48 * magnitude(nearest))) return quotient;
  const bool is_count = x <= LARGEST_COUNT && x == round_down(x) && base == round_down(base);
  return is_count && pow64(base, nearest) != x ? quotient : nearest;  // 10^14 - 1 is no power
}

OUTLINE void interpret(Trajectory t, const Instruction* next, i32 count, const double* literals,
                       double now, u32 changed) {
  next = in_global_memory(next);
  ROLLED for (; count > 0; --count, ++next) {
    if (!(next->causes & changed)) continue;
    const double a = operand(t, literals, next->a), b = operand(t, literals, next->b);
    double result;
    switch (next->op) {
      case TIME: result = now; break;
      case NEG: result = -a; break;
      case ABS: result = magnitude(a); break;
      case SQRT: result = square_root(a); break;
      case EXP: result = exp64(a); break;
      case LOG: result = log64(a); break;
      case SIN: result = sin64(a, 0); break;
      case COS: result = sin64(a, 1); break;
      case ATAN: result = atan64(a); break;
      case FLOOR: result = round_down(a); break;
      case FACTORIAL: result = factorial64(a); break;
      case NOT: result = a == 0.0; break;
      case ADD: result = a + b; break;
      case SUB: result = a - b; break;
      case MUL: result = a * b; break;
      case DIV: result = a / b; break;
      case POW: result = pow64(a, b); break;
      case LOG_TO_BASE: result = log_to_base(a, b); break;
      case MIN: result = a < b || a != a ? a : b; break;
      case MAX: result = a > b || a != a ? a : b; break;
      case LT: result = a < b; break;
      case LE: result = a <= b; break;
      case EQ: result = a == b; break;
      case AND: result = a != 0.0 && b != 0.0; break;
      case OR: result = a != 0.0 || b != 0.0; break;
      case SELECT: result = a != 0.0 ? b : operand(t, literals, next->c); break;
      case TIME_SIGN: result = time_sign(t, now, a); break;
      default:
        if (HAS_DRAWS && next->op != TIME_FLOOR) result = draw(t, *next, literals);
        else result = time_floor(t, now, a, b, operand(t, literals, next->c));
    }
    slot(t, next->slot) = result;
  }
}

INLINE double evaluate(Trajectory t, const Array<Instruction>& code, const Array<double>& literals,
                       Routine routine, double now) {
  if (routine.begin < routine.end)
    interpret(t, &at(code, routine.begin), routine.end - routine.begin, literals.data, now, ALL_CHANGED);
  return operand(t, literals.data, routine.result);
}

INLINE double evaluate(Trajectory t, Routine routine, double now) {
  return evaluate(t, model_of(t).code, model_of(t).literals, routine, now);
}

// The formulas that a task reports, which are a request's and not the model's.
struct Outputs {
  Array<Routine> outputs;
  Array<Instruction> code;
  Array<double> literals;
};

INLINE double output(Trajectory t, const Outputs& task, i64 index) {
  return evaluate(t, task.code, task.literals, at(task.outputs, index), head_of(t).next_sample);
}

// Recomputes what no reaction changes, and finds the next time at which any of it does change.
INLINE void refresh_constants(Trajectory t, u32 changed) {
  const Model& model = model_of(t);
  head_of(t).next_switch = infinity();
  if (model.constants.size)
    interpret(t, &at(model.constants, 0), model.constants.size, model.literals.data, head_of(t).origin,
              changed | TIME_CHANGED);
}
