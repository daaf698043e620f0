// Integrates rate rules over one window, by the Runge-Kutta pair of Dormand and Prince (1980). Its
// dense output (Hairer, Noersett and Wanner 1993) makes each variable a polynomial of degree 4.
#pragma once
#include "runtime/interpreter.h"

// Of a variable's size, in one step.
constexpr double TOLERANCE = 1e-6, NEGLIGIBLE = 1e-30;

// A rule's slots. The polynomial is in the share of the window that has passed. Its bounds are over
// the whole window, and over the part in which a crossing or a pulse is being looked for.
enum RuleSlot { COEFFICIENTS, LINEAR, SQUARE, CUBE, FOURTH, LOW, HIGH, PART_LOW, PART_HIGH, PART_FIRST, K1, K2, K3, K4, K5, K6, K7 };

INLINE double& rule_slot(Trajectory t, const RateRule& rule, i32 which) { return slot(t, rule.first_slot + which); }

#define FOR_EACH_RULE(rule) \
  ROLLED for (i64 index = 0; index < model_of(t).rate_rules.size; ++index) \
    if (const RateRule rule = at(model_of(t).rate_rules, index); true)

OUTLINE void find_slopes(Trajectory t, i32 stage, double time) {
  FOR_EACH_RULE(rule) rule_slot(t, rule, stage) = evaluate(t, rule.rate, time);
}

template <class... Weights>
INLINE double weighted_slopes(Trajectory t, const RateRule& rule, Weights... weights) {
  double sum = 0.0;
  i32 stage = K1 - 1;
  ((++stage, sum = weights != 0.0 ? fused(weights, rule_slot(t, rule, stage), sum) : sum), ...);
  return sum;
}

template <class... Weights>
INLINE void take_stage(Trajectory t, double length, double share, Weights... weights) {
  FOR_EACH_RULE(rule)
    slot(t, rule.slot) = fused(length, weighted_slopes(t, rule, weights...), rule_slot(t, rule, COEFFICIENTS));
  find_slopes(t, K1 + sizeof...(weights), fused(share, length, head_of(t).origin));
}

// What decays to nothing, or runs out within an instant, becomes 0. A step would take it below that.
INLINE void begin_rules(Trajectory t, double instant) {
  find_slopes(t, K1, head_of(t).origin);
  bool has_vanished = false;
  FOR_EACH_RULE(rule) {
    double& value = slot(t, rule.slot);
    const double slope = rule_slot(t, rule, K1);
    const bool is_gone = magnitude(value) < greater(NEGLIGIBLE, instant * magnitude(slope));
    if (is_gone && value * slope < 0.0 && magnitude(slope) < infinity()) value = 0.0, has_vanished = true;
    rule_slot(t, rule, COEFFICIENTS) = value;
  }
  if (has_vanished) find_slopes(t, K1, head_of(t).origin);
}

struct Integrated {
  double error;  // in tolerances; infinite if a value is not finite
  i32 worst_slot;
};

OUTLINE Integrated integrate(Trajectory t, double length) {
  take_stage(t, length, 1.0 / 5, 1.0 / 5);
  take_stage(t, length, 3.0 / 10, 3.0 / 40, 9.0 / 40);
  take_stage(t, length, 4.0 / 5, 44.0 / 45, -56.0 / 15, 32.0 / 9);
  take_stage(t, length, 8.0 / 9, 19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729);
  take_stage(t, length, 1.0, 9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656);
  take_stage(t, length, 1.0, 35.0 / 384, 0.0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84);
  Integrated worst = {0.0, 0};
  FOR_EACH_RULE(rule) {
    const double first = rule_slot(t, rule, COEFFICIENTS), last = slot(t, rule.slot), rise = last - first;
    const double gap = length * weighted_slopes(t, rule, 71.0 / 57600, 0.0, -71.0 / 16695, 71.0 / 1920,
                                                -17253.0 / 339200, 22.0 / 525, -1.0 / 40);
    double error = magnitude(gap) / (TOLERANCE * greater(greater(magnitude(first), magnitude(last)), NEGLIGIBLE));
    if (!(error + magnitude(last) < infinity())) error = infinity();
    if (error > worst.error) worst = {error, rule.slot};

    const double linear = length * rule_slot(t, rule, K1);
    const double cubic = 2.0 * rise - linear - length * rule_slot(t, rule, K7);
    const double quartic =
        length * weighted_slopes(t, rule, -12715105075.0 / 11282082432, 0.0, 87487479700.0 / 32700410799,
                                 -10690763975.0 / 1880347072, 701980252875.0 / 199316789632,
                                 -1453857185.0 / 822651844, 69997945.0 / 29380423);
    rule_slot(t, rule, LINEAR) = linear;
    rule_slot(t, rule, SQUARE) = rise - linear + cubic + quartic;
    rule_slot(t, rule, CUBE) = -cubic - 2.0 * quartic;
    rule_slot(t, rule, FOURTH) = quartic;
  }
  return worst;
}

OUTLINE void move_rules(Trajectory t, double share) {
  FOR_EACH_RULE(rule) {
    double value = rule_slot(t, rule, FOURTH);
    UNROLL for (i32 power = CUBE; power >= COEFFICIENTS; --power) value = fused(value, share, rule_slot(t, rule, power));
    slot(t, rule.slot) = value;
  }
}

// Writes bounds to the slot `low` and the next. A polynomial lies between its Bernstein coefficients.
OUTLINE void enclose_rules(Trajectory t, double first, double last, i32 low) {
  FOR_EACH_RULE(rule) {
    double c[5], scale = 1.0;
    UNROLL for (int i = 0; i < 5; ++i) c[i] = rule_slot(t, rule, COEFFICIENTS + i);
    if (first > 0.0)
      UNROLL for (int i = 0; i < 4; ++i) UNROLL for (int j = 3; j >= i; --j) c[j] = fused(first, c[j + 1], c[j]);
    UNROLL for (int i = 1; i < 5; ++i) c[i] *= (scale *= last - first) * (i == 2 ? 1.0 / 6 : i < 4 ? 0.25 : 1.0);
    UNROLL for (int i = 1; i < 5; ++i) UNROLL for (int j = 4; j >= i; --j) c[j] += c[j - 1];
    rule_slot(t, rule, low) = lesser(lesser(lesser(c[0], c[1]), lesser(c[2], c[3])), c[4]);
    rule_slot(t, rule, low + 1) = greater(greater(greater(c[0], c[1]), greater(c[2], c[3])), c[4]);
  }
}
