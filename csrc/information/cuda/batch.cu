// The kernels behind batch.cuh: column summaries, a merge sort within groups, and shuffles.
#include "information/cuda/batch.cuh"

namespace ib::cuda::samples {
namespace {

struct Summarise {
  using Total = Summary;

  double weight;

  __device__ Summarise of(const Batch& batch, Index group, Index) const {
    return {0.5 / double(batch.rows.groups.size(group))};
  }
  __device__ Summary operator()(double value) const { return {value, value, value * weight}; }
};

// Records each cell's live columns and faults, and whether it can be estimated.
__global__ void check_cells(Batch batch, Index y_width, bool* estimable) {
  for (Index cell = first_thread(); cell < batch.n_layers * batch.n_groups();
       cell += all_threads()) {
    const Index layer = cell / batch.n_groups(), group = cell % batch.n_groups();
    Status status = Status::ok;
    const auto count_live = [&](Index side, Index width, Status fault) {
      const Summary* summaries = batch.summaries + batch.column(group, side);
      Index live = 0;
      for (Index c = 0; c < width; ++c) {
        live += summaries[c].live();
        if (!summaries[c].finite()) status = fault;
      }
      return live;
    };
    const Index live = count_live(layer, batch.columns.size(layer), Status::x_not_finite);
    const Index y_live = count_live(batch.n_layers, y_width, Status::y_not_finite);
    batch.results.live[cell] = live;
    batch.results.status[cell] = status;
    estimable[cell] = status == Status::ok && live > 0 && y_live > 0;
  }
}

// One pass of a merge sort. Each item finds its place among up to kWays sorted runs by bisection,
// so no thread waits for another.
constexpr int kWays = 4;

__global__ void merge_runs(Rows rows, Index n_slabs, Index run, const Keyed* from, Keyed* to) {
  for (Index at = first_thread(); at < n_slabs * rows.groups.total; at += all_threads()) {
    const Index row = at % rows.groups.total, group = rows.group_of[row];
    const Index offset = (row - rows.groups[group]) & (kWays * run - 1);
    const Index length = lesser(kWays * run, rows.groups[group + 1] - row + offset);
    const Keyed item = from[at], *runs = from + (at - offset);
    Index before[kWays] = {};
    for (Index step = run; step; step /= 2) {
#pragma unroll
      for (int way = 0; way < kWays; ++way) {
        const Index probe = way * run + before[way] + step - 1;
        if (before[way] + step > run || probe >= length) continue;
        const double key = runs[probe].key;
        if (key < item.key || (key == item.key && probe < offset)) before[way] += step;
      }
    }
    Index place = at - offset;
#pragma unroll
    for (int way = 0; way < kWays; ++way) place += before[way];
    to[place] = item;
  }
}

// A shuffle is serial, and past this many rows the host is done with it sooner.
constexpr Index kMostRowsToShuffle = 1 << 15;

__global__ void shuffle_groups(Ranges groups, std::uint64_t seed, Index first_draw, Index n_draws,
                               Index* partners) {
  for (Index task = first_thread(); task < n_draws * groups.count; task += all_threads()) {
    const Index draw = task / groups.count, group = task % groups.count, n = groups.size(group);
    if (first_draw + draw == 0 || n > kMostRowsToShuffle) continue;
    pair_rows(partners + draw * groups.total + groups[group], n, seed, group, first_draw + draw);
  }
}

// Turns partners within a group into rows of the whole call.
__global__ void number_partners(Rows rows, Index first_draw, Index n_draws, Index* partners) {
  for (Index at = first_thread(); at < n_draws * rows.groups.total; at += all_threads()) {
    const Index row = at % rows.groups.total;
    partners[at] =
        first_draw == 0 && at == row ? row : partners[at] + rows.groups[rows.group_of[row]];
  }
}

}  // namespace

Batch summarise_batch(const Call& call, const Samples& target, const Results& results) {
  Queue& queue = call.queue;
  const Index n_layers = call.problem.n_layers;
  std::vector<Samples> sides(call.problem.layers, call.problem.layers + n_layers);
  sides.push_back(target);
  bool* estimable = queue.take<bool>(call.n_cells());
  const Ranges columns = queue.ranges(n_layers + 1, [&](Index i) { return sides[i].width; });
  Batch batch{call.rows, n_layers, queue.upload(sides), columns, nullptr, results, estimable};
  batch.summaries = measure_columns(queue, batch, Summarise{});
  queue.each(call.n_cells(), check_cells, batch, call.problem.y.width, estimable);
  return batch;
}

Keyed* sort_groups(const Call& call, Keyed* items, Keyed* spare, Index n_slabs) {
  Index longest = 0;
  for (Index g = 0; g < call.problem.n_groups; ++g) longest = greater(longest, call.size(g));
  for (Index run = 1; run < longest; run *= kWays) {
    call.queue.each(n_slabs * call.n_rows(), merge_runs, call.rows, n_slabs, run, items, spare);
    std::swap(items, spare);
  }
  return items;
}

void pair_groups(const Call& call, Index* partners, Index first_draw, Index n_draws) {
  if (call.queue.measuring()) return;
  const std::uint64_t seed = call.options.seed;
  if (first_draw + n_draws > 1) {
    // Small blocks spread the few threads over the whole device.
    const unsigned blocks = blocks_for(call.queue.stream, n_draws * call.problem.n_groups, kWarp);
    call.queue.run(shuffle_groups, {blocks, kWarp}, call.rows.groups, seed, first_draw, n_draws,
                   partners);
    std::vector<Index> partner;
    for (Index group = 0; group < call.problem.n_groups; ++group) {
      const Index n = call.size(group);
      for (Index draw = first_draw == 0; n > kMostRowsToShuffle && draw < n_draws; ++draw) {
        partner.resize(n);
        pair_rows(partner.data(), n, seed, group, first_draw + draw);
        call.queue.copy(partners + draw * call.n_rows() + call.problem.bounds[group],
                        partner.data(), n);
      }
    }
  }
  call.queue.each(n_draws * call.n_rows(), number_partners, call.rows, first_draw, n_draws,
                  partners);
}

}  // namespace ib::cuda::samples
