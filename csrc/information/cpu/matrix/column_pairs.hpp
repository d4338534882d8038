// What an estimator is given to fill a matrix of mutual information: all the columns, so that it
// can prepare each one once, and a loop over their pairs.
#pragma once

#include <memory>

#include "information/cpu/conditional/pairing.hpp"
#include "information/cpu/group.hpp"

namespace ib::mi {

struct ColumnPairs {
  runtime::Context& context;
  const EstimatorOptions& options;
  Index n;
  // Those of x, and from `first_y` on those of y. If y is x, first_y is 0.
  std::vector<std::unique_ptr<Columns>> columns;
  Index n_x, first_y;
  Matrix<double> values;  // n_x by n_y, and zeros at the start

  Index n_y() const { return Index(columns.size()) - first_y; }

  // make(column) for each column that varies, and null for the others.
  template <class Prepared, class Make>
  std::vector<std::unique_ptr<Prepared>> prepare(const Make& make) const {
    std::vector<std::unique_ptr<Prepared>> prepared(columns.size());
    runtime::parallel_for(context, Index(columns.size()), [&](Index c, int) {
      if (columns[c]->width() > 0) prepared[c].reset(new Prepared(make(*columns[c])));
    });
    return prepared;
  }

  // Calls body(group, cell, y) for each pair of columns that vary, in parallel. cell.layer and y
  // are their places in `columns`. If the estimator is `symmetric` and y is x, a pair comes only
  // once.
  template <class Body>
  void for_each(bool symmetric, const Body& body) const {
    const bool mirrored = symmetric && first_y == 0;
    const Problem problem{};
    const Results results{};
    runtime::parallel_for(context, n_x * n_y(), [&](Index pair, int) {
      const Index i = pair / n_y(), j = pair % n_y();
      const Columns &x = *columns[i], &y = *columns[first_y + j];
      if ((mirrored && j < i) || x.width() == 0 || y.width() == 0) return;
      const Pairing pairing(context, problem, options, /*group=*/0, y, /*z=*/nullptr);
      const Group group{
          context, problem, options, results, /*index=*/0, y, /*check_duplicates=*/nullptr,
          pairing};
      Status status = Status::ok;
      body(group, ResultCell{i, x, &values[i][j], /*step=*/1, status}, first_y + j);
      if (mirrored) values[j][i] = values[i][j];
    });
  }
};

void estimate_auto(const ColumnPairs& pairs);
void estimate_ksg(const ColumnPairs& pairs);

}  // namespace ib::mi
