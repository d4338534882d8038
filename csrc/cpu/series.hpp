// The power series of I(Z;X) for q(z|x) = q0(z) + ε q1(z|x) + ε² q2(z|x).
#pragma once

#include "cpu/solver.hpp"

namespace ib {

struct SeriesJob {
  const double *px, *q0, *q1, *q2;  // px holds counts; q1 and q2 are X by Z
  Index n_x, n_z;
};

struct Series {
  double first, second;
};

// Throws BadEntries unless q0 is a distribution and q(z|x) stays one for small ε.
IB_PER_ISA(Series information_series(const SeriesJob& job));

}  // namespace ib
