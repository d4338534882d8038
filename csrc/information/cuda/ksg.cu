// The KSG estimators. For each draw, the points of every layer and group are ordered and tiled for
// ksg_search.cuh, and one kernel finds their neighbours, counts the margins and adds up the terms.
#include "information/ksg.hpp"

#include "information/cuda/ksg_points.cuh"

namespace ib::cuda::samples {
namespace {

constexpr int kSearchWarps = 4;
// Up to this many nearest distances a lane are kept in shared memory.
constexpr int kSharedNearest = 6;
constexpr int kMostListed = 384;  // candidates that a lane's prefilter can hold

struct Terms {
  double sum;
  Index n_saturated;
};

// A point that may be near in x. It is counted from the group's first.
template <class T>
struct alignas(2 * sizeof(T)) Listed {
  T distance;
  unsigned point;
};

template <class T>
struct Search {
  Index k;
  bool algorithm2;
  int n_nearest;
  T* nearest;        // (warps, n_nearest, 32)
  Index* positions;  // the same, for algorithm 2
  Listed<T>* lists;  // (warps, kMostListed, 32), if any layer is prefiltered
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
  int size;
  LaneArray<T> nearest;
  LaneArray<Index> positions;  // null unless they are wanted
  LaneArray<Listed<T>> listed;
  T bound = 0;        // the last of `nearest`
  int n_listed = -1;  // unless negative, every point nearer in x than `bound` is listed

  template <int kAhead = 1>
  __device__ __forceinline__ T distance_in(Dimensions dims, Index position) const {
    const T* other = search.set.tile(position >> 5) + (position & 31);
    T most = 0;
#pragma unroll kAhead
    for (int c = dims.first; c < dims.last; ++c)
      most = farther(most, search.own(c), other[c * kWarp]);
    return most;
  }

  __device__ __forceinline__ void forget() {
    bound = T(kInfinity);
    for (int i = 0; i < size; ++i) nearest[i] = bound;
  }

  __device__ __forceinline__ void offer(T distance, Index position) {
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

  // Whether any lane reaches the tile. In many dimensions boxes rule out little, and are skipped.
  __device__ __forceinline__ bool worth_measuring(Index tile, Dimensions dims, T reach) const {
    const Dimensions boxed{0, dims.last > 3 * kBoxDimensions ? 0 : dims.last};
    return __any_sync(kAllLanes, search.bounds(tile, boxed).nearest < reach);
  }

  // Finds the neighbours, or returns false if a list overflows. One pass in half precision lists
  // every point that may be nearer in x than the k-th neighbour. The short lists then give both
  // the exact neighbours and the count in x.
  __device__ __forceinline__ bool prefilter() {
    // A rough distance d is within (d + the point's largest coordinate) / 1024 of the true one.
    // Both a point's distance and the bound are rough, and there is as much again to spare.
    T largest = T(0.001);
#pragma unroll 4
    for (int c = 0; c < x.last; ++c) largest = farther(largest, search.own(c), T(0));
    const Index origin = search.first_tile * kWarp;
    float limit = float(kInfinity);
    int count = 0;
    forget();
    const auto reach = [&] { return T(limit); };
    search.scan(x, reach, [&](Index tile) {
      if (!worth_measuring(tile, x, reach())) return;
      for (unsigned close = search.measure_halves(tile, limit); close; close &= close - 1) {
        const int other = __ffs(close) - 1;
        const float distance = search.template distances<float>()[other];
        if (!(distance < limit)) continue;
        const Index position = tile * kWarp + other;
        if (count++ < kMostListed) listed[count - 1] = {distance, unsigned(position - origin)};
        offer(greater<T>(distance, distance_in(y, position)), position);
        limit = float(bound + (bound + largest) / 256);
      }
      if (__any_sync(kAllLanes, count > kMostListed)) limit = -1;
    });
    if (limit < 0) return false;
    n_listed = 0;
    for (int i = 0; i < count; ++i) {
      if (const Listed<T> item = listed[i]; item.distance < limit) listed[n_listed++] = item;
    }
    forget();
    for (int i = 0; i < n_listed; ++i) {
      const Index position = origin + listed[i].point;
      const T distance = listed[i].distance = distance_in<8>(x, position);
      offer(greater(distance, distance_in(y, position)), position);
    }
    return true;
  }

  __device__ __forceinline__ void find() {
    if (search.set.halves && prefilter()) return;
    forget();
    const Dimensions dims{0, y.last};
    // A lane whose bound is zero can find nothing nearer, and reaches nowhere.
    const auto reach = [&] { return bound > 0 ? bound : T(-1); };
    search.scan(dims, reach, [&](Index tile) {
      if (!worth_measuring(tile, dims, bound)) return;
      for (unsigned close = search.template measure<false>(tile, dims, bound); close;
           close &= close - 1) {
        const int other = __ffs(close) - 1;
        offer(search.template distances<T>()[other], tile * kWarp + other);
      }
    });
  }

  __device__ Index count_in_y(T radius) const {
    if (y_sorted) return count_sorted(y_sorted, search.n, search.own(y.first), radius);
    return count_within(search, y, radius);
  }

  __device__ Index count_in_x(T radius) const {
    if (x_sorted) return count_sorted(x_sorted, search.n, search.own(0), radius);
    const bool known = n_listed >= 0 && radius < bound;
    Index count = count_within(search, x, known ? T(-1) : radius);
    for (int i = 0; known && i < n_listed; ++i) count += listed[i].distance <= radius;
    return count;
  }

  __device__ T extent(Dimensions dims, Index k) const {
    T most = 0;
    for (Index j = 1; j <= k; ++j) most = greater(most, distance_in(dims, positions[j]));
    return most;
  }
};

template <class T>
__device__ __forceinline__ Terms term_of(Neighbours<T>& found, Index k, bool algorithm2, T margin) {
  found.find();
  const TileSearch<T>& search = found.search;
  const LaneArray<T> nearest = found.nearest;
  bool by_extent = false;
  if (algorithm2) {
    const Index same_x = found.count_in_x(margin), same_y = found.count_in_y(margin);
    by_extent =
        same_x == 1 && same_y == 1 && untied(nearest[k - 1], nearest[k], nearest[k + 1], margin);
  }
  const T radius = counting_radius(nearest[k], margin);
  Counts counts{0, found.count_in_x(by_extent ? found.extent(found.x, k) + margin : radius),
                found.count_in_y(by_extent ? found.extent(found.y, k) + margin : radius)};
  for (Index j = 0; j <= k; ++j) counts.joint += by_extent || nearest[j] <= radius;
  const bool recount = !by_extent && counts.joint > k;
  counts.joint =
      greater(counts.joint, count_within(search, {0, found.y.last}, recount ? radius : T(-1)));
  const auto psi = [](Index count) { return digamma(double(count)); };
  return {by_extent ? ksg2_term(psi, k, counts) : ksg_term(psi, counts), is_saturated(counts, k)};
}

template <class T>
__global__ void __launch_bounds__(kSearchWarps* kWarp, sizeof(T) == 4 ? 3 : 2)
    search_tiles(Points<T> data, Search<T> job) {
  const Batch& batch = data.batch;
  const int lane = own_lane();
  T* shared = shared_memory<T>() + blockDim.x * TileSearch<T>::template kRowLength<T> +
              threadIdx.x / kWarp * kSharedNearest * kWarp;
  const Index own = first_warp() * job.n_nearest * kWarp + lane;
  for (;;) {
    const Index task = Index(__shfl_sync(kAllLanes, lane ? 0 : atomicAdd(job.next_task, 1ULL), 0));
    if (task >= batch.n_layers * data.tiles.total) return;
    const Index layer = task / data.tiles.total, tile = task % data.tiles.total;
    const Index group = data.tiles.holding(tile);
    if (!batch.estimable[batch.cell(layer, group)]) continue;
    const TileSearch<T> search{data.of(layer), data.tiles[group], tile,
                               batch.rows.groups.size(group)};
    const int width = int(search.set.width), x_width = int(batch.columns.size(layer));
    double margin = 0;
    for (int c = lane; c < width; c += kWarp) {
      const bool in_x = c < x_width;
      margin = greater(
          margin, data.scale(in_x ? layer : batch.n_layers, group, in_x ? c : c - x_width).margin);
    }
    Neighbours<T> found{search,
                        {0, x_width},
                        {x_width, width},
                        data.sorted_column(layer, group),
                        data.sorted_column(batch.n_layers, group),
                        job.n_nearest,
                        {job.n_nearest <= kSharedNearest ? shared + lane : job.nearest + own},
                        {job.algorithm2 ? job.positions + own : nullptr},
                        {job.lists + first_warp() * kMostListed * kWarp + lane}};
    Terms terms = term_of(found, job.k, job.algorithm2, T(warp_reduce(margin, Max())));
    if (search.slot() >= search.size_of(tile)) terms = {};
    terms = {warp_reduce(terms.sum, Sum()), warp_reduce(terms.n_saturated, Sum())};
    if (lane == 0) job.terms[task] = terms;
  }
}

__global__ void add_terms(Batch batch, Ranges tiles, const Terms* terms, Index draw) {
  const Index n_cells = batch.n_layers * batch.n_groups();
  for (Index cell = blockIdx.x; cell < n_cells; cell += gridDim.x) {
    if (!batch.estimable[cell]) continue;
    const Index group = cell % batch.n_groups(), n = batch.rows.groups.size(group);
    const Terms* own = terms + cell / batch.n_groups() * tiles.total + tiles[group];
    Terms total{};
    for (Index i = threadIdx.x; i < tiles.size(group); i += blockDim.x) {
      total = {total.sum + own[i].sum, total.n_saturated + own[i].n_saturated};
    }
    total = {block_reduce(total.sum, Sum()), block_reduce(total.n_saturated, Sum())};
    if (threadIdx.x) continue;
    batch.results.values[draw * n_cells + cell] = digamma(double(n)) + total.sum / double(n);
    if (draw == 0) batch.results.status[cell] = ksg_status(total.n_saturated, n);
  }
}

template <class T>
void estimate_as(const Call& call, const Batch& batch) {
  Queue& queue = call.queue;
  Points<T> data = make_points<T>(call, batch);
  const Index n_tasks = batch.n_layers * data.tiles.total;
  const Index at_once = draws_at_once(call, sizeof(Index));
  Keyed* items = queue.take<Keyed>(2 * batch.n_layers * call.n_rows());
  Index* partners = queue.take<Index>(at_once * call.n_rows());

  constexpr int kSearchThreads = kSearchWarps * kWarp;
  constexpr Index kShared =
      kSearchThreads * (TileSearch<T>::template kRowLength<T> + kSharedNearest) * sizeof(T);
  const Index blocks =
      lesser<Index>(ceil_div(n_tasks, kSearchWarps),
                    resident_blocks(queue.stream, search_tiles<T>, kSearchThreads, kShared));
  const bool algorithm2 = call.options.method == Method::ksg2;
  const int n_nearest = int(call.options.k) + 1 + algorithm2;
  const Index n_lanes = blocks * kSearchThreads;
  const bool lists = prefiltered(call.widest(), call.problem.y.width);
  const Search<T> job{call.options.k,
                      algorithm2,
                      n_nearest,
                      queue.take<T>(n_lanes * n_nearest),
                      queue.take<Index>(algorithm2 * n_lanes * n_nearest),
                      queue.take<Listed<T>>(lists * n_lanes * kMostListed),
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
  const Batch batch = summarise_batch(call, call.problem.y, results);
  // Rounding a float64 y would tie the bulk of its values if a few lie far out.
  bool all_float32 = call.problem.y.float32 || call.problem.y.classes;
  for (Index i = 0; i < batch.n_layers; ++i) all_float32 &= call.problem.layers[i].float32;
  (all_float32 ? estimate_as<float> : estimate_as<double>)(call, batch);
  return batch;
}

}  // namespace ib::cuda::samples
