// Rows cut into at most 64 pieces by shape alone, so that sums do not depend on the threads.
#pragma once

#include "runtime/pool.hpp"

namespace ib::mi {

// Rows enough for a task that only copies or adds them.
constexpr Index kLightRows = 1 << 15;

struct RowChunks {
  Index n, rows;

  RowChunks(Index n, Index fewest_rows) : n(n), rows(greater(fewest_rows, ceil_div(n, 64))) {}
  Index count() const { return ceil_div(n, rows); }
  // Calls body(chunk, first, last).
  template <class Body>
  void run(runtime::Context& context, const Body& body) const {
    runtime::parallel_for(context, count(), [&](Index chunk, int) {
      body(chunk, chunk * rows, lesser(n, (chunk + 1) * rows));
    });
  }
};

}  // namespace ib::mi
