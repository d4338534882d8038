#include "information/cuda/estimate.hpp"

#include <stdexcept>

#include "information/duplicate_rows.hpp"
#include "information/cuda/batch.cuh"

namespace ib::cuda {
namespace samples {
namespace {

using Slot = unsigned long long;

__global__ void label_rows(Ranges groups, Index* group_of) {
  for (Index row = first_thread(); row < groups.total; row += all_threads()) {
    group_of[row] = groups.holding(row);
  }
}

// The different rows of one kind in each group, in a hash table of two slots a row.
struct Census {
  Slot* slots;
  Slot* copies;  // for each slot: the rows after its first
  Slot* counts;  // for each group: rows that copy an earlier one, rows that were copied, and pairs

  __device__ void add(const Ranges& groups, Index group, Slot hash) const {
    const Slot size = 2 * Slot(groups.size(group)), first = 2 * Slot(groups[group]);
    hash |= 1;  // marks a slot as taken
    for (Slot at = (hash >> 1) % size;; at = at + 1 < size ? at + 1 : 0) {
      const Slot held = atomicCAS(slots + first + at, Slot(0), hash);
      if (held == 0) return;
      if (held != hash) continue;
      const Slot earlier = 1 + atomicAdd(copies + first + at, Slot(1));
      atomicAdd(counts + 3 * group, Slot(1));
      if (earlier == 1) atomicAdd(counts + 3 * group + 1, Slot(1));
      atomicAdd(counts + 3 * group + 2, earlier);
      return;
    }
  }
  __device__ Tally tally(const Ranges& groups, Index group) const {
    const Slot* own = counts + 3 * group;
    return {groups.size(group) - Index(own[0]), Index(own[1]), Index(own[2])};
  }
};

struct Repeats {
  Samples y;
  Census in_x, in_y, joint;
  Index* layer;  // each group's widest, or -1 if it needs no closer look
};

__global__ void count_targets(Rows rows, Repeats repeats) {
  for (Index row = first_thread(); row < rows.groups.total; row += all_threads()) {
    repeats.in_y.add(rows.groups, rows.group_of[row], hash_row(repeats.y, row));
  }
}

__global__ void pick_layers(Batch batch, Repeats repeats) {
  for (Index group = first_thread(); group < batch.n_groups(); group += all_threads()) {
    const Index widest = widest_layer(batch.results, batch.n_layers, batch.n_groups(), group);
    const bool suspect = may_be_repeated(repeats.in_y.tally(batch.rows.groups, group));
    repeats.layer[group] = suspect && batch.open[batch.cell(widest, group)] ? widest : -1;
  }
}

__global__ void count_rows(Batch batch, Repeats repeats) {
  for (Index row = first_thread(); row < batch.rows.groups.total; row += all_threads()) {
    const Index group = batch.rows.group_of[row];
    if (repeats.layer[group] < 0) continue;
    const Slot hash = hash_row(batch.sides[repeats.layer[group]], row);
    repeats.in_x.add(batch.rows.groups, group, hash);
    repeats.joint.add(batch.rows.groups, group, random_bits(hash, hash_row(repeats.y, row)));
  }
}

__global__ void flag_groups(Batch batch, Repeats repeats) {
  const Ranges groups = batch.rows.groups;
  for (Index cell = first_thread(); cell < batch.n_layers * groups.count; cell += all_threads()) {
    const Index group = cell % groups.count;
    if (repeats.layer[group] >= 0 &&
        looks_repeated(repeats.in_x.tally(groups, group), repeats.in_y.tally(groups, group),
                       repeats.joint.tally(groups, group), groups.size(group))) {
      batch.results.status[cell] = greater(batch.results.status[cell], Status::repeated);
    }
  }
}

void flag_repeated_rows(const Call& call, const Batch& batch) {
  Queue& queue = call.queue;
  const Index n = call.n_rows(), n_groups = call.problem.n_groups, each = 4 * n + 3 * n_groups;
  Slot* memory = queue.clear(queue.take<Slot>(3 * each), 3 * each);
  const auto census = [&](Index i) {
    Slot* own = memory + i * each;
    return Census{own, own + 2 * n, own + 4 * n};
  };
  const Repeats repeats{call.problem.y, census(0), census(1), census(2),
                        queue.take<Index>(n_groups)};
  queue.each(n, count_targets, call.rows, repeats);
  queue.each(n_groups, pick_layers, batch, repeats);
  queue.each(n, count_rows, batch, repeats);
  queue.each(call.n_cells(), flag_groups, batch, repeats);
}

}  // namespace
}  // namespace samples

Index layerwise_information(Stream stream, void* workspace, const mi::Problem& problem,
                            const Index* y_order, const mi::Options& options,
                            const mi::Results& results) {
  using namespace samples;
  if (options.method > Method::linear) {
    throw std::invalid_argument(
        "method must be 'ksg', 'ksg2' or 'linear' on a GPU; move the data to the CPU for others.");
  }
  Queue queue(stream, workspace);
  Call call{queue, problem, options, {}};
  // Each piece has its own sums of products, which must not outgrow its rows.
  const Index piece_rows = greater(Index(768), 8 * call.widest());
  Index* group_of = queue.take<Index>(problem.bounds[problem.n_groups]);
  call.rows = {queue.ranges(problem.n_groups, [&](Index g) { return call.size(g); }),
               queue.ranges(problem.n_groups,
                            [&](Index g) {
                              return lesser(ceil_div(call.size(g), piece_rows), Index(1024));
                            }),
               group_of};
  queue.each(call.n_rows(), label_rows, call.rows.groups, group_of);
  queue.clear(results.values, (1 + options.n_permutations) * call.n_cells());
  const bool linear = options.method == Method::linear;
  flag_repeated_rows(
      call, linear ? estimate_linear(call, y_order, results) : estimate_ksg(call, results));
  return queue.bytes();
}

}  // namespace ib::cuda
