// The power series of I(Z;X) for q(z|x) = q0(z) + ε q1(z|x) + ε² q2(z|x).
#pragma once

#include "solver/cpu/solver.hpp"

namespace ib {

template <class T>
struct SeriesJob {
  const double *px, *q0;  // px holds counts
  const T *q1, *q2;       // X by Z
  Index n_x, n_z;
};

struct Series {
  double first, second;
};

// Throws BadEntries unless q0 is a distribution and q(z|x) stays one for small ε.
IB_PER_ISA(template <class T>
           Series information_series(runtime::Context& context, const SeriesJob<T>& job));

}  // namespace ib
