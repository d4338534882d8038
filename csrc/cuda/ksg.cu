// The KSG estimators. For each draw, the points of every layer and group are ordered and tiled for
// tile_search.cuh, and one kernel finds their neighbours, counts the margins and adds up the terms.
#include "core/ksg.hpp"

#include "cuda/tile_points.cuh"

namespace ib::cuda::samples {
namespace {

constexpr int kSearchWarps = 4;
// Up to this many nearest distances a lane are kept in shared memory.
constexpr int kSharedNearest = 6;
// With a wide x and a narrow y, the search lists the x distances that came under its bound, which
// usually spares it a second pass to count in x.
constexpr int kListedWidth = 10, kMostListed = 512;

struct Terms {
  double sum;
  Index pinned;
};

template <class T>
struct Search {
  Index k;
  bool second;
  int n_nearest, most_listed;
  T* lists;          // (warps, n_nearest + most_listed, 32)
  Index* positions;  // (warps, n_nearest, 32), for algorithm 2
  unsigned long long* next_task;
  Terms* terms;  // (layers, tiles)
};

// One lane's column of a (rows, 32) array.
template <class T>
struct LaneArray {
  T* data;

  __device__ T& operator[](Index i) const { return data[i * kWarp]; }
};

template <class T>
struct Neighbours {
  const TileSearch<T> search;
  Dimensions x, y;
  const Keyed *x_sorted, *y_sorted;
  int size, most_listed;
  LaneArray<T> nearest, listed;
  LaneArray<Index> positions;  // null unless they are wanted
  T bound = T(kInfinity);
  Index n_listed = 0;

  __device__ T distance_in(Dimensions dims, Index position) const {
    const T* other = search.set.tile(position / kWarp) + position % kWarp;
    T most = 0;
#pragma unroll 1
    for (int c = dims.first; c < dims.last; ++c)
      most = farther(most, search.own(c) - other[c * kWarp]);
    return most;
  }

  __device__ void offer(T distance, Index position) {
    if (most_listed) {
      if (n_listed++ < most_listed) listed[n_listed - 1] = distance;
      distance = greater(distance, distance_in(y, position));
    }
    if (!(distance < bound)) return;
    int i = size - 1;
    for (; i > 0 && distance < nearest[i - 1]; --i) {
      nearest[i] = nearest[i - 1];
      if (positions.data) positions[i] = positions[i - 1];
    }
    nearest[i] = distance;
    if (positions.data) positions[i] = position;
    bound = nearest[size - 1];
  }

  __device__ __forceinline__ void find() {
    for (int i = 0; i < size; ++i) nearest[i] = T(kInfinity);
    const Dimensions dims{0, most_listed ? x.last : y.last};
    // Boxes in a few of many dimensions are not worth a look.
    const Dimensions pruned{0, dims.last > 3 * kBoxDimensions ? 0 : dims.last};
    // A lane whose bound is zero can find nothing nearer, and reaches nowhere.
    const auto reach = [&] { return bound > 0 ? bound : T(-1); };
    search.scan(dims, reach, [&](Index tile) {
      if (!__any_sync(kAllLanes, search.bounds(tile, pruned).nearest < bound)) return;
      unsigned close = search.template measure<false>(tile, dims, bound);
      for (; close; close &= close - 1) {
        const int other = __ffs(close) - 1;
        if (search.distance(other) < bound) offer(search.distance(other), tile * kWarp + other);
      }
    });
  }

  __device__ Index count_in_y(T radius) const {
    if (y_sorted) return count_sorted(y_sorted, search.n, search.own(y.first), radius);
    return count_within(search, y, radius);
  }

  __device__ Index count_in_x(T radius) const {
    if (x_sorted) return count_sorted(x_sorted, search.n, search.own(0), radius);
    const bool known = most_listed && n_listed <= most_listed && radius < bound;
    Index count = count_within(search, x, known ? T(-1) : radius);
    for (Index i = 0; known && i < n_listed; ++i) count += listed[i] <= radius;
    return count;
  }

  __device__ T extent(Dimensions dims, Index k) const {
    T most = 0;
    for (Index j = 1; j <= k; ++j) most = greater(most, distance_in(dims, positions[j]));
    return most;
  }
};

template <class T>
__device__ __forceinline__ Terms term_of(Neighbours<T>& found, Index k, bool second, T margin) {
  found.find();
  const TileSearch<T>& search = found.search;
  const LaneArray<T> nearest = found.nearest;
  bool by_extent = false;
  if (second) {
    const Index same_x = found.count_in_x(margin), same_y = found.count_in_y(margin);
    by_extent =
        same_x == 1 && same_y == 1 && untied(nearest[k - 1], nearest[k], nearest[k + 1], margin);
  }
  const T radius = counting_radius(nearest[k], margin);
  Counts counts{0, found.count_in_x(by_extent ? found.extent(found.x, k) + margin : radius),
                found.count_in_y(by_extent ? found.extent(found.y, k) + margin : radius)};
  for (Index j = 0; j <= k; ++j) counts.joint += by_extent || nearest[j] <= radius;
  const bool open = !by_extent && counts.joint > k;
  counts.joint =
      greater(counts.joint, count_within(search, {0, found.y.last}, open ? radius : T(-1)));
  const auto psi = [](Index count) { return digamma(double(count)); };
  return {by_extent ? ksg2_term(psi, k, counts) : ksg_term(psi, counts), pinned(counts, k)};
}

template <class T>
__global__ void __launch_bounds__(kSearchWarps* kWarp, sizeof(T) == 4 ? 3 : 2)
    search_tiles(Points<T> data, Search<T> job) {
  const Batch& batch = data.batch;
  const int lane = own_lane();
  T* shared = shared_memory<T>() + blockDim.x * TileSearch<T>::kRowLength +
              threadIdx.x / kWarp * kSharedNearest * kWarp;
  T* lists = job.lists + first_warp() * (job.n_nearest + job.most_listed) * kWarp + lane;
  for (;;) {
    const Index task = Index(__shfl_sync(kAllLanes, lane ? 0 : atomicAdd(job.next_task, 1ULL), 0));
    if (task >= batch.n_layers * data.tiles.total) return;
    const Index layer = task / data.tiles.total, tile = task % data.tiles.total;
    const Index group = data.tiles.holding(tile);
    if (!batch.open[batch.cell(layer, group)]) continue;
    const TileSearch<T> search{data.of(layer), data.tiles[group], tile,
                               batch.rows.groups.size(group)};
    const int width = int(search.set.width), x_width = int(batch.columns.size(layer));
    double margin = 0;
    for (int c = lane; c < width; c += kWarp) {
      const bool in_x = c < x_width;
      margin = greater(
          margin, data.scale(in_x ? layer : batch.n_layers, group, in_x ? c : c - x_width).margin);
    }
    Neighbours<T> found{
        search,
        {0, x_width},
        {x_width, width},
        data.sorted_column(layer, group),
        data.sorted_column(batch.n_layers, group),
        job.n_nearest,
        x_width >= kListedWidth ? job.most_listed : 0,
        {job.n_nearest <= kSharedNearest ? shared + lane : lists},
        {lists + job.n_nearest * kWarp},
        {job.second ? job.positions + first_warp() * job.n_nearest * kWarp + lane : nullptr}};
    Terms terms = term_of(found, job.k, job.second, T(warp_reduce(margin, Max())));
    if (search.slot() >= search.size_of(tile)) terms = {};
    terms = {warp_reduce(terms.sum, Sum()), warp_reduce(terms.pinned, Sum())};
    if (lane == 0) job.terms[task] = terms;
  }
}

__global__ void add_terms(Batch batch, Ranges tiles, const Terms* terms, Index draw) {
  const Index n_cells = batch.n_layers * batch.n_groups();
  for (Index cell = blockIdx.x; cell < n_cells; cell += gridDim.x) {
    if (!batch.open[cell]) continue;
    const Index group = cell % batch.n_groups(), n = batch.rows.groups.size(group);
    const Terms* own = terms + cell / batch.n_groups() * tiles.total + tiles[group];
    Terms total{};
    for (Index i = threadIdx.x; i < tiles.size(group); i += blockDim.x) {
      total = {total.sum + own[i].sum, total.pinned + own[i].pinned};
    }
    total = {block_reduce(total.sum, Sum()), block_reduce(total.pinned, Sum())};
    if (threadIdx.x) continue;
    batch.results.values[draw * n_cells + cell] = digamma(double(n)) + total.sum / double(n);
    if (draw == 0) batch.results.status[cell] = ksg_status(total.pinned, n);
  }
}

template <class T>
void estimate_as(const Call& call, const Batch& batch) {
  Queue& queue = call.queue;
  Points<T> data = make_points<T>(call, batch);
  const Index n_tasks = batch.n_layers * data.tiles.total;
  const Index at_once = draws_at_once(call, 8);
  Keyed* items = queue.take<Keyed>(2 * batch.n_layers * call.n_rows());
  Index* partners = queue.take<Index>(at_once * call.n_rows());

  constexpr int kSearchThreads = kSearchWarps * kWarp;
  constexpr Index kShared =
      kSearchThreads * (TileSearch<T>::kRowLength + kSharedNearest) * sizeof(T);
  const Index blocks =
      lesser<Index>(ceil_div(n_tasks, kSearchWarps),
                    resident_blocks(queue.stream, search_tiles<T>, kSearchThreads, kShared));
  const bool second = call.options.method == Method::ksg2;
  const int n_nearest = int(call.options.k) + 1 + second;
  const int most_listed =
      call.widest() >= kListedWidth && call.problem.y.width <= 4 ? kMostListed : 0;
  const Search<T> job{call.options.k,
                      second,
                      n_nearest,
                      most_listed,
                      queue.take<T>(blocks * kSearchThreads * (n_nearest + most_listed)),
                      queue.take<Index>(second * blocks * kSearchThreads * n_nearest),
                      queue.take<unsigned long long>(1),
                      queue.take<Terms>(n_tasks)};

  for (Index draw = 0; draw <= call.options.n_permutations && !queue.measuring(); ++draw) {
    if (draw % at_once == 0) {
      pair_groups(call, partners, draw, lesser(at_once, call.options.n_permutations + 1 - draw));
    }
    data.partners = partners + draw % at_once * call.n_rows();
    tile_points(call, data, items);
    queue.clear(job.next_task, 1);
    queue.run(search_tiles<T>, {unsigned(blocks), kSearchThreads, kShared}, data, job);
    queue.each(call.n_cells() * kThreads, add_terms, batch, data.tiles, job.terms, draw);
  }
}

}  // namespace

Batch estimate_ksg(const Call& call, const Results& results) {
  const Batch batch = survey(call, call.problem.y, results);
  bool single = true;
  for (Index i = 0; i < batch.n_layers; ++i) single &= call.problem.layers[i].single;
  (single ? estimate_as<float> : estimate_as<double>)(call, batch);
  return batch;
}

}  // namespace ib::cuda::samples
