// "linear" and "copula" given z: the Gaussian information in the partial canonical correlations.
//
// For these two the chain rule is exact, their corrections for chance included. So the estimate is
// that of z and x together, less that of z alone.
#include "information/cpu/group.hpp"

namespace ib::mi {
namespace {

// The codes of the classes that occur, in rising order.
std::vector<double> classes_in(const Columns& labels) {
  std::vector<double> codes(labels.n);
  for (Index row = 0; row < labels.n; ++row) codes[row] = labels.samples.at(row, 0);
  std::sort(codes.begin(), codes.end());
  codes.erase(std::unique(codes.begin(), codes.end()), codes.end());
  return codes;
}

// The estimate for every draw, from the columns of z and, unless it is null, of x. If z is labels,
// it has an indicator column for each of `classes`.
Status estimate_together(const Group& group, const Columns& z, const std::vector<double>& classes,
                         const Columns* x, std::vector<double>& values) {
  const Index n = group.n(), z_width = classes.empty() ? z.width() : Index(classes.size());
  const Index width = z_width + (x ? x->width() : 0);
  runtime::Buffer<double> columns(n * width);
  for (Index row = 0; row < n; ++row) {
    double* out = &columns[row * width];
    for (Index c = 0; c < z_width; ++c) {
      out[c] = classes.empty() ? z.samples.at(row, z.live[c]) : z.samples.at(row, 0) == classes[c];
    }
    for (Index c = z_width; c < width; ++c) out[c] = x->samples.at(row, x->live[c - z_width]);
  }
  const Samples together{columns.data(), width, width};
  const Index bounds[] = {0, n};
  const Problem problem{&together, 1, group.y.samples, bounds, 1};
  values.assign(group.n_draws(), 0);
  Index live = 0;
  Status status = Status::ok;
  const Results results{values.data(), &live, &status};
  estimate_linear({group.context, problem, group.options, results, /*index=*/0, group.y,
                   /*check_duplicates=*/nullptr, group.pairing});
  return status;
}

}  // namespace

void estimate_linear(const Group& group, const Columns& z) {
  const std::vector<double> classes = z.samples.classes ? classes_in(z) : std::vector<double>();
  std::vector<double> of_z;
  const Status z_status = estimate_together(group, z, classes, nullptr, of_z);
  group.for_each_cell([&](const ResultCell& cell) {
    std::vector<double> of_both;
    cell.status = estimate_together(group, z, classes, &cell.x, of_both);
    if (cell.status == Status::saturated && z_status == Status::saturated) cell.status = Status::ok;
    for (Index draw = 0; draw < group.n_draws(); ++draw) {
      cell.values[draw * cell.step] = of_both[draw] - of_z[draw];
    }
  });
}

}  // namespace ib::mi
