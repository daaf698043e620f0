// Draws from the distributions that an experiment's priors can have.
#pragma once
#include "runtime/arithmetic/distributions.h"
#include "runtime/trajectory/trajectory.h"

enum Distribution { AS_IN_THE_MODEL, FIXED, POISSON, NORMAL, LOGNORMAL, UNIFORM };

struct Prior {
  i32 distribution, is_count;
  double first, second;
};

OUTLINE double draw_prior(Trajectory t, const Prior& prior) {
  Random<u32>& random = head_of(t).random;
  double value = prior.first;
  switch (prior.distribution) {
    case FIXED: break;
    case POISSON: return next_poisson(random, prior.first);
    case NORMAL:
    case LOGNORMAL:
      value += prior.second * next_normal(random);
      if (prior.distribution == LOGNORMAL) value = exp64(value);
      break;
    case UNIFORM:
      value += (prior.second - prior.first + prior.is_count) * next_uniform(random) - prior.is_count / 2.0;
      break;
    default: return not_a_number();
  }
  return prior.is_count ? greater(round_down(value + 0.5), 0.0) : value;
}
