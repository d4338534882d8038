// The KSG estimators. For each draw, the points of every layer and group are ordered and tiled for
// tile_search.cuh, and one kernel finds their neighbours, counts the margins and adds up the terms.
#include "core/ksg.hpp"

#include "cuda/tile_search.cuh"

namespace ib::cuda::samples {
namespace {

struct Moments {
  double sum, squares;

  __device__ void merge(const Moments& other) { sum += other.sum, squares += other.squares; }
};

struct MeasureMoments {
  using Total = Moments;

  Centring centre;

  __device__ MeasureMoments of(const Batch& batch, Index group, Index column) const {
    return {Centring::of(batch.summaries[group * batch.columns.total + column])};
  }
  __device__ Moments operator()(double value) const {
    return {centre(value), centre(value) * centre(value)};
  }
};

// A dead column becomes zeros, which no distance notices.
template <class T>
__global__ void standardise_columns(Batch batch, const Moments* moments, Standardiser* scales) {
  const Index width = batch.columns.total;
  for (Index at = first_thread(); at < batch.n_groups() * width; at += all_threads()) {
    const Summary column = batch.summaries[at];
    const Samples& side = batch.sides[batch.columns.holding(at % width)];
    Standardiser scale{};
    if (column.live()) {
      scale = Standardiser::of(side, column, moments[at].sum, moments[at].squares,
                               batch.rows.groups.size(at / width));
      if (sizeof(T) == 4 && !side.single && !side.classes) {
        // A float64 y is rounded to the layers' precision once it is standardised.
        scale.margin =
            greater(scale.margin, 0x1p-21 * greater(-scale(column.low), scale(column.high)));
      }
    }
    scales[at] = scale;
  }
}

template <class T>
struct Points {
  Batch batch;
  const Standardiser* scales;
  const Index* partners;
  Ranges tiles;  // of each group
  T *points, *boxes, *spans;

  __device__ Index y_width() const { return batch.columns.size(batch.n_layers); }
  __device__ TileSet<T> of(Index layer) const {
    const Index before = batch.columns[layer] + layer * y_width();
    return {batch.columns.size(layer) + y_width(), tiles.total,
            points + before * tiles.total * kWarp, boxes + before * 2 * tiles.total,
            spans + before * 2 * ceil_div(tiles.total, kWarp)};
  }
  __device__ const Standardiser& scale(Index side, Index group, Index column) const {
    return scales[batch.column(group, side, column)];
  }
  __device__ double at(Index side, Index group, Index row, Index column) const {
    const Index source = side == batch.n_layers ? partners[row] : row;
    return scale(side, group, column)(batch.sides[side].at(source, column));
  }
};

// The position on a Z-order curve through the first few live columns of y and of x.
template <class T>
__global__ void key_points(Points<T> data, Keyed* items) {
  constexpr int kMostColumns = 8, kKeyBits = 48;
  const Batch& batch = data.batch;
  const Index n_rows = batch.rows.groups.total;
  for (Index at = first_thread(); at < batch.n_layers * n_rows; at += all_threads()) {
    const Index layer = at / n_rows, row = at % n_rows, group = batch.rows.group_of[row];
    unsigned cells[kMostColumns];
    int count = 0;
    const auto add = [&](Index side, int most) {
      for (Index c = 0; c < batch.columns.size(side) && count < most; ++c) {
        if (data.scale(side, group, c).scale == 0) continue;
        const double v = data.at(side, group, row, c);
        // Class codes keep their low bits apart; anything else is squashed into (0, 1).
        const double unit =
            batch.sides[side].classes ? v / kClassGap * 0.618034 : 0.5 + v / (2 + 2 * fabs(v));
        cells[count++] = unsigned((unit - floor(unit)) * 0x1p31);
      }
    };
    if (batch.open[batch.cell(layer, group)])
      add(batch.n_layers, kMostColumns / 2), add(layer, kMostColumns);
    std::uint64_t key = 0;
    for (int bit = 30, used = count; count && used <= kKeyBits; --bit, used += count) {
      for (int c = 0; c < count; ++c) key = 2 * key + (cells[c] >> bit & 1);
    }
    items[at] = {double(key), row};
  }
}

template <class T>
__global__ void fill_tiles(Points<T> data, const Keyed* sorted) {
  const Batch& batch = data.batch;
  for (Index task = first_warp(); task < batch.n_layers * data.tiles.total; task += all_warps()) {
    const Index layer = task / data.tiles.total, tile = task % data.tiles.total;
    const Index group = data.tiles.holding(tile), x_width = batch.columns.size(layer);
    const Index offset =
        lesser((tile - data.tiles[group]) * kWarp + own_lane(), batch.rows.groups.size(group) - 1);
    const Index row =
        sorted[layer * batch.rows.groups.total + batch.rows.groups[group] + offset].row;
    const bool open = batch.open[batch.cell(layer, group)];
    const TileSet<T> set = data.of(layer);
    for (Index c = 0; c < set.width; ++c) {
      const T value = !open         ? 0
                      : c < x_width ? T(data.at(layer, group, row, c))
                                    : T(data.at(batch.n_layers, group, row, c - x_width));
      set.tile(tile)[c * kWarp + own_lane()] = value;
      const T low = warp_reduce(value, Min()), high = warp_reduce(value, Max());
      if (own_lane() < 2)
        set.boxes[(2 * c + own_lane()) * set.n_tiles + tile] = own_lane() ? high : low;
    }
  }
}

// Rows of boxes alternate between low and high.
template <class T>
__global__ void fill_spans(const T* boxes, Index n_rows, Index n_tiles, T* spans) {
  const Index n_spans = ceil_div(n_tiles, kWarp);
  for (Index at = first_thread(); at < n_rows * n_spans; at += all_threads()) {
    const Index row = at / n_spans, first = at % n_spans * kWarp;
    const T* edges = boxes + row * n_tiles;
    T edge = edges[first];
    for (Index tile = first + 1; tile < lesser(first + kWarp, n_tiles); ++tile) {
      edge = row % 2 ? greater(edge, edges[tile]) : lesser(edge, edges[tile]);
    }
    spans[at] = edge;
  }
}

constexpr int kSearchWarps = 4;
// Up to this many nearest distances a lane are kept in shared memory.
constexpr int kSharedNearest = 6;
// With a wide x and a narrow y, the search lists the x distances that came under its bound, which
// usually spares it a second pass to count in x.
constexpr int kListedWidth = 10, kMostListed = 256;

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
      unsigned close = search.measure(tile, dims, [&](T d) { return d < bound; });
      for (; close; close &= close - 1) {
        const int other = __ffs(close) - 1;
        if (search.distance(other) < bound) offer(search.distance(other), tile * kWarp + other);
      }
    });
  }

  __device__ Index count_in_x(T radius) const {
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
    const Index same_x = found.count_in_x(margin), same_y = count_within(search, found.y, margin);
    by_extent =
        same_x == 1 && same_y == 1 && untied(nearest[k - 1], nearest[k], nearest[k + 1], margin);
  }
  const T radius = counting_radius(nearest[k], margin);
  Counts counts{
      0, found.count_in_x(by_extent ? found.extent(found.x, k) + margin : radius),
      count_within(search, found.y, by_extent ? found.extent(found.y, k) + margin : radius)};
  for (Index j = 0; j <= k; ++j) counts.joint += by_extent || nearest[j] <= radius;
  const bool open = !by_extent && counts.joint > k;
  counts.joint =
      greater(counts.joint, count_within(search, {0, found.y.last}, open ? radius : T(-1)));
  const auto psi = [](Index count) { return digamma(double(count)); };
  return {by_extent ? ksg2_term(psi, k, counts) : ksg_term(psi, counts), pinned(counts, k)};
}

template <class T>
__global__ void __launch_bounds__(kSearchWarps* kWarp, sizeof(T) == 4 ? 4 : 3)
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
  const Index n_columns = call.problem.n_groups * batch.columns.total,
              y_width = call.problem.y.width;
  Standardiser* scales = queue.take<Standardiser>(n_columns);
  queue.each(n_columns, standardise_columns<T>, batch,
             measure_columns(queue, batch, MeasureMoments{}), scales);

  const Ranges tiles =
      queue.ranges(call.problem.n_groups, [&](Index g) { return ceil_div(call.size(g), kWarp); });
  const Index dims = batch.columns.total + (batch.n_layers - 1) * y_width;
  const Index n_spans = ceil_div(tiles.total, kWarp), n_tasks = batch.n_layers * tiles.total;
  Points<T> data{batch,
                 scales,
                 nullptr,
                 tiles,
                 queue.take<T>(dims * tiles.total * kWarp),
                 queue.take<T>(2 * dims * tiles.total),
                 queue.take<T>(2 * dims * n_spans)};
  const Index n_items = batch.n_layers * call.n_rows(), at_once = draws_at_once(call, 8);
  Keyed* items = queue.take<Keyed>(2 * n_items);
  Index* partners = queue.take<Index>(at_once * call.n_rows());

  constexpr int kSearchThreads = kSearchWarps * kWarp;
  constexpr Index kShared =
      kSearchThreads * (TileSearch<T>::kRowLength + kSharedNearest) * sizeof(T);
  const Index blocks =
      lesser<Index>(ceil_div(n_tasks, kSearchWarps),
                    resident_blocks(queue.stream, search_tiles<T>, kSearchThreads, kShared));
  const bool second = call.options.method == Method::ksg2;
  const int n_nearest = int(call.options.k) + 1 + second;
  const int most_listed = call.widest() >= kListedWidth && y_width <= 4 ? kMostListed : 0;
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
    queue.each(n_items, key_points<T>, data, items);
    const Keyed* sorted = sort_groups(call, items, items + n_items, batch.n_layers);
    queue.each(n_tasks * kWarp, fill_tiles<T>, data, sorted);
    queue.each(2 * dims * n_spans, fill_spans<T>, data.boxes, 2 * dims, tiles.total, data.spans);
    queue.clear(job.next_task, 1);
    queue.run(search_tiles<T>, {unsigned(blocks), kSearchThreads, kShared}, data, job);
    queue.each(call.n_cells() * kThreads, add_terms, batch, tiles, job.terms, draw);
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
