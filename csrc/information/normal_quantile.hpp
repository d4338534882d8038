// The inverse of the standard normal distribution function, from which normal scores are made.
#pragma once

#include <math.h>

#include "common/types.hpp"

namespace ib::mi {

// The normal quantile of p <= 1/2: a rational first guess (Abramowitz and Stegun 26.2.23), then the
// Taylor series of the inverse about it.
IB_SHARED inline double normal_quantile(double p) {
  const double t = ::sqrt(-2 * ::log(p));
  const double z = (2.515517 + t * (0.802853 + t * 0.010328)) /
                       (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) -
                   t;
  const double u = (p - 0.5 * ::erfc(-z * M_SQRT1_2)) * ::sqrt(2 * M_PI) * ::exp(z * z / 2);
  return z + u * (1 + u * (z / 2 + u * ((1 + 2 * z * z) / 6 + u * z * (7 + 6 * z * z) / 24)));
}

}  // namespace ib::mi
