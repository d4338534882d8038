// Standardises the samples, sorts them along a Z-order curve, and cuts them into the tiles that
// ksg_search.cuh searches.
#pragma once

#include "information/cuda/ksg_search.cuh"
#include "information/ksg.hpp"

namespace ib::cuda::samples {

struct Moments {
  double sum, squares;

  __device__ void merge(const Moments& other) {
    sum += other.sum;
    squares += other.squares;
  }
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
static __global__ void standardise_columns(Batch batch, const Moments* moments,
                                           Standardiser* scales) {
  const Index width = batch.columns.total;
  for (Index at = first_thread(); at < batch.n_groups() * width; at += all_threads()) {
    const Summary column = batch.summaries[at];
    const Samples& side = batch.sides[batch.columns.holding(at % width)];
    Standardiser scale{};
    if (column.live()) {
      scale = Standardiser::of(side, column, moments[at].sum, moments[at].squares,
                               batch.rows.groups.size(at / width));
    }
    scales[at] = scale;
  }
}

// Whether candidates are first picked in half precision, which pays for a wide x and a narrow y.
IB_SHARED inline bool prefiltered(Index x_width, Index y_width) {
  return x_width >= 10 && y_width <= 4;
}

template <class T>
struct Points {
  Batch batch;
  const Standardiser* scales;
  const Index* partners;
  Ranges tiles;  // of each group
  T *points, *boxes, *spans;
  Halves* halves;
  // (sides, rows): the first column of each side from `first_sorted` on, in order within groups.
  const Keyed* sorted;
  Index first_sorted;

  __device__ Index y_width() const { return batch.columns.size(batch.n_layers); }
  __device__ TileSet<T> of(Index layer) const {
    const Index x_width = batch.columns.size(layer), pairs = (batch.columns[layer] + layer + 1) / 2;
    const Index before = batch.columns[layer] + layer * y_width();
    return {x_width + y_width(),
            tiles.total,
            points + before * tiles.total * kWarp,
            boxes + before * 2 * tiles.total,
            spans + before * 2 * ceil_div(tiles.total, kWarp),
            ceil_div(x_width, 2),
            prefiltered(x_width, y_width()) ? halves + pairs * tiles.total * kWarp : nullptr};
  }
  __device__ const Standardiser& scale(Index side, Index group, Index column) const {
    return scales[batch.column(group, side, column)];
  }
  // Null unless the side is a single column.
  __device__ const Keyed* sorted_column(Index side, Index group) const {
    if (batch.columns.size(side) > 1) return nullptr;
    return sorted + (side - first_sorted) * batch.rows.groups.total + batch.rows.groups[group];
  }
  __device__ double at(Index side, Index group, Index row, Index column) const {
    const Index source = side == batch.n_layers ? partners[row] : row;
    return scale(side, group, column)(batch.sides[side].at(source, column));
  }
};

template <class T>
__global__ void key_columns(Points<T> data, Index n_items, Keyed* items) {
  const Rows rows = data.batch.rows;
  for (Index at = first_thread(); at < n_items; at += all_threads()) {
    const Index side = data.first_sorted + at / rows.groups.total, row = at % rows.groups.total;
    const T value = T(data.scale(side, rows.group_of[row], 0)(data.batch.sides[side].at(row, 0)));
    items[at] = {greater<double>(value, -kInfinity), row};
  }
}

// The position on a Z-order curve through the first few live columns of y and of x.
template <class T>
__global__ void key_points(Points<T> data, Keyed* items) {
  constexpr int kMostColumns = 8, kKeyBits = 48;
  constexpr double kOutlier = 2.5, kGoldenRatio = 0.618034;
  const Batch& batch = data.batch;
  const Index n_rows = batch.rows.groups.total;
  for (Index at = first_thread(); at < batch.n_layers * n_rows; at += all_threads()) {
    const Index layer = at / n_rows, row = at % n_rows, group = batch.rows.group_of[row];
    unsigned cells[kMostColumns];
    int count = 0;
    std::uint64_t key = 0;
    const bool prefiltering = prefiltered(batch.columns.size(layer), data.y_width());
    const auto add = [&](Index side, int most) {
      for (Index c = 0; c < batch.columns.size(side) && count < most; ++c) {
        if (data.scale(side, group, c).scale == 0) continue;
        const double v = data.at(side, group, row, c);
        // An outlier in y overflows the prefilter and slows its tile, so outliers share tiles.
        key |= prefiltering && side == batch.n_layers && !batch.sides[side].classes &&
               fabs(v) > kOutlier;
        // Class codes are spread over (0, 1), and numbers are squashed into it.
        const double unit =
            batch.sides[side].classes ? v / kClassGap * kGoldenRatio : 0.5 + v / (2 + 2 * fabs(v));
        cells[count++] = unsigned((unit - floor(unit)) * 0x1p31);
      }
    };
    if (batch.estimable[batch.cell(layer, group)]) {
      add(batch.n_layers, kMostColumns / 2);
      add(layer, kMostColumns);
    }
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
    const bool estimable = batch.estimable[batch.cell(layer, group)];
    const TileSet<T> set = data.of(layer);
    T previous = 0;
    for (Index c = 0; c < set.width; ++c) {
      const T value = !estimable    ? 0
                      : c < x_width ? T(data.at(layer, group, row, c))
                                    : T(data.at(batch.n_layers, group, row, c - x_width));
      set.tile(tile)[c * kWarp + own_lane()] = value;
      if (set.halves && c < x_width && (c % 2 || c + 1 == x_width)) {
        set.halves[(tile * set.n_pairs + c / 2) * kWarp + own_lane()] =
            Halves::of(float(c % 2 ? previous : value), float(value));
      }
      previous = value;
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

// The columns of all layers together, each joined with y.
inline Index joint_dimensions(const Call& call, const Batch& batch) {
  return batch.columns.total + (batch.n_layers - 1) * call.problem.y.width;
}

// All that does not depend on how x and y are paired.
template <class T>
Points<T> make_points(const Call& call, const Batch& batch) {
  Queue& queue = call.queue;
  const Index n_columns = call.problem.n_groups * batch.columns.total;
  Standardiser* scales = queue.take<Standardiser>(n_columns);
  queue.each(n_columns, standardise_columns, batch, measure_columns(queue, batch, MeasureMoments{}),
             scales);

  const Ranges tiles =
      queue.ranges(call.problem.n_groups, [&](Index g) { return ceil_div(call.size(g), kWarp); });
  const Index dims = joint_dimensions(call, batch);
  const Index n_spans = ceil_div(tiles.total, kWarp);
  const Index n_pairs = prefiltered(call.widest(), call.problem.y.width)
                            ? (batch.columns.total + batch.n_layers) / 2
                            : 0;
  Points<T> data{batch,
                 scales,
                 nullptr,
                 tiles,
                 queue.take<T>(dims * tiles.total * kWarp),
                 queue.take<T>(2 * dims * tiles.total),
                 queue.take<T>(2 * dims * n_spans),
                 queue.take<Halves>(n_pairs * tiles.total * kWarp),
                 nullptr,
                 0};
  while (data.first_sorted < batch.n_layers && call.problem.layers[data.first_sorted].width > 1) {
    ++data.first_sorted;
  }
  const Index n_sorted = batch.n_layers + 1 - data.first_sorted, n_keys = n_sorted * call.n_rows();
  Keyed* keys = queue.take<Keyed>(2 * n_keys);
  queue.each(n_keys, key_columns<T>, data, n_keys, keys);
  data.sorted = sort_groups(call, keys, keys + n_keys, n_sorted);
  return data;
}

// Fills the tiles for data.partners. `items` is scratch, two for each layer and row.
template <class T>
void tile_points(const Call& call, const Points<T>& data, Keyed* items) {
  const Index n_layers = data.batch.n_layers, n_items = n_layers * call.n_rows();
  const Index n_tiles = data.tiles.total, n_edges = 2 * joint_dimensions(call, data.batch);
  call.queue.each(n_items, key_points<T>, data, items);
  const Keyed* sorted = sort_groups(call, items, items + n_items, n_layers);
  call.queue.each(n_layers * n_tiles * kWarp, fill_tiles<T>, data, sorted);
  call.queue.each(n_edges * ceil_div(n_tiles, kWarp), fill_spans<T>, data.boxes, n_edges, n_tiles,
                  data.spans);
}

}  // namespace ib::cuda::samples
