// The live columns of one group, those that are not constant: their extremes, their order and
// their standardised values. Every estimator on the CPU starts from these.
#pragma once

#include <vector>

#include "common/cpu/buffer.hpp"
#include "common/cpu/sort.hpp"
#include "information/samples.hpp"

namespace ib::mi {

struct Columns {
  Samples samples;
  Index n;
  bool finite = true;
  std::vector<Index> live;         // the columns that are not constant
  std::vector<Summary> summaries;  // of those

  Columns(runtime::Context& context, const Samples& samples, Index n);
  Index width() const { return Index(live.size()); }
  runtime::Buffer<Ranked> sorted(runtime::Context& context, Index column) const;
};

// Live columns scaled to unit variance, row-major.
struct Standardised {
  Index n, width;
  runtime::Buffer<double> values;
  double margin = 0;  // the largest of the columns' Standardiser::margin

  // Row i stands for weights[i] copies, if there are weights. No bit depends on the rows' order.
  Standardised(runtime::Context& context, const Columns& columns, const Index* weights = nullptr);
  Standardised(const Standardised& all, const std::vector<Index>& rows);
  // Row i is a[i] and then b[partner[i]], or b[i] if there are no partners.
  Standardised(const Standardised& a, const Standardised& b, const Index* partner);
  const double* operator[](Index row) const { return values.data() + row * width; }
};

}  // namespace ib::mi
