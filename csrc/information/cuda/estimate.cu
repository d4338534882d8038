// Lays out the rows of a call, queues the chosen estimator, and then the test for duplicated rows.
#include "information/cuda/estimate.hpp"

#include "information/cuda/duplicate_rows.cuh"

namespace ib::cuda {
namespace samples {
namespace {

// Each piece of a group has its own sums of products, which must not outgrow its rows.
constexpr Index kFewestPieceRows = 768, kPieceRowsPerColumn = 8, kMostPieces = 1024;

__global__ void label_rows(Ranges groups, Index* group_of) {
  for (Index row = first_thread(); row < groups.total; row += all_threads()) {
    group_of[row] = groups.holding(row);
  }
}

}  // namespace
}  // namespace samples

Index layerwise_information(Stream stream, void* workspace, const mi::Problem& problem,
                            const Index* y_order, const mi::EstimatorOptions& options,
                            const mi::Results& results) {
  using namespace samples;
  Queue queue(stream, workspace);
  Call call{queue, problem, options, {}};
  const Index piece_rows = greater(kFewestPieceRows, kPieceRowsPerColumn * call.widest());
  const auto rows = [&](Index g) { return call.size(g); };
  const auto pieces = [&](Index g) { return lesser(ceil_div(rows(g), piece_rows), kMostPieces); };
  Index* group_of = queue.take<Index>(problem.bounds[problem.n_groups]);
  call.rows = {queue.ranges(problem.n_groups, rows), queue.ranges(problem.n_groups, pieces),
               group_of};
  queue.each(call.n_rows(), label_rows, call.rows.groups, group_of);
  queue.clear(results.values, (1 + options.n_permutations) * call.n_cells());
  const bool linear = options.method == Method::linear;
  flag_duplicate_rows(
      call, linear ? estimate_linear(call, y_order, results) : estimate_ksg(call, results));
  return queue.bytes();
}

}  // namespace ib::cuda
