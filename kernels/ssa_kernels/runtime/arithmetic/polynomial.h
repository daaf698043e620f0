// Horner's rule, for scalars and lanes alike.
#pragma once
#include "runtime/arithmetic/lanes.h"

// c0 + x (c1 + x (c2 + ...))
template <class F, class Scalar>
INLINE F polynomial(F, Scalar c0) { return splat<F>(c0); }

template <class F, class Scalar, class Next, class... Rest>
INLINE F polynomial(F x, Scalar c0, Next c1, Rest... rest) {
  return fused(x, polynomial(x, c1, rest...), splat<F>(c0));
}
