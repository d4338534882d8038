// The "linear" estimator. Warps multiply tiles of [x | t], where t holds the features of y, on the
// float64 tensor cores. A block for each layer and group then runs information/linear.hpp.
#include "information/linear.hpp"

#include "information/cuda/cholesky_block.cuh"

namespace ib::cuda::samples {
namespace {

constexpr int kTile = 32;
constexpr Index kCornerTargets = 8;  // columns of t that a tile on the diagonal also takes

__global__ void key_targets(Samples y, const Index* y_order, Index n_rows, Keyed* items) {
  for (Index at = first_thread(); at < y.width * n_rows; at += all_threads()) {
    const Index row = y_order ? y_order[at] : at % n_rows;
    items[at] = {greater(y.at(row, at / n_rows), -kInfinity), row};
  }
}

// A row of features is y's own columns, then each one's centred rank and its square.
__global__ void rank_targets(Rows rows, Samples y, const Keyed* sorted, double* features) {
  for (Index at = first_thread(); at < y.width * rows.groups.total; at += all_threads()) {
    const Index column = at / rows.groups.total, position = at % rows.groups.total;
    const Index group = rows.group_of[position], n = rows.groups.size(group);
    const Index own = position - rows.groups[group];
    const Keyed item = sorted[at], *items = sorted + (at - own);
    // The length of the run of ties in one direction, by doubling and then halving the step.
    const auto ties = [&](Index direction, Index room) {
      Index found = 0, step = 1;
      const auto tied = [&] {
        return found + step <= room && items[own + direction * (found + step)].key == item.key;
      };
      while (tied()) step *= 2;
      for (step /= 2; step; step /= 2) found += tied() ? step : 0;
      return found;
    };
    const double rank = centred_rank(own - ties(-1, own), own + 1 + ties(1, n - 1 - own), n);
    double* row = features + item.row * 3 * y.width;
    row[column] = y.at(item.row, column);
    row[y.width + 2 * column] = rank;
    row[y.width + 2 * column + 1] = rank * rank;
  }
}

// A dead column becomes zeros, which the elimination drops.
__global__ void centre_columns(const Summary* summaries, Index n, Centring* centres) {
  for (Index at = first_thread(); at < n; at += all_threads()) {
    centres[at] = summaries[at].live() ? Centring::of(summaries[at]) : Centring{0, 0};
  }
}

struct Products {
  const Centring* centres;
  TargetLayout layout;  // of the draws in hand
  double* targets;      // (rows, layout.width())
  Index most_targets;
  Ranges tiles;    // of each side's sums
  Ranges entries;  // each side's sums are (width, width + most_targets)
  double* sums;    // (pieces, entries); a group's first piece receives the total

  __device__ Matrix<double> of(const Batch& batch, Index piece, Index side) const {
    return {sums + piece * entries.total + entries[side], batch.columns.size(side) + most_targets};
  }
};

__global__ void lay_targets(Batch batch, Products products, const Index* partners) {
  const TargetLayout layout = products.layout;
  const Samples features = batch.sides[batch.n_layers];
  const Index n_rows = batch.rows.groups.total;
  for (Index at = first_thread(); at < n_rows * layout.width(); at += all_threads()) {
    Index row = at / layout.width(), column = at % layout.width() - 1;
    const Index first = batch.column(batch.rows.group_of[row], batch.n_layers);
    if (const Index shuffled = column - layout.raw; shuffled >= 0) {
      row = partners[shuffled / layout.features * n_rows + row];
      column = layout.raw + shuffled % layout.features;
    }
    products.targets[at] =
        column < 0 ? 1 : products.centres[first + column](features.at(row, column));
  }
}

// One lane's four columns of a tile of x: those eight apart from `first`.
struct Fragment {
  Centring centres[4];
  int columns[4];

  __device__ Fragment(const Centring* all, Index first, Index width) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      columns[i] = int(lesser(first + 8 * i, width - 1));
      centres[i] = all[columns[i]];
    }
  }
  template <class T>
  __device__ void load(const Samples& x, Index row, bool inside, double (&values)[4]) const {
    const T* from = x.row<T>(row);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = inside ? centres[i](from[columns[i]]) : 0;
  }
};

// Adds a'b over eight rows, for the first `n_right` eighths of b's columns.
template <int kRight>
__device__ __forceinline__ void multiply(double (&sums)[2][kRight][4], const double (&a)[2][4],
                                         const double (&b)[2][4], int n_right) {
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const double left[4] = {a[0][2 * i], a[0][2 * i + 1], a[1][2 * i], a[1][2 * i + 1]};
#pragma unroll
    for (int j = 0; j < kRight; ++j) {
      const double right[2] = {b[0][j], b[1][j]};
      if (j < n_right) warp_product(sums[i][j], left, right);
    }
  }
}

template <int kRight>
__device__ __forceinline__ void store(const double (&sums)[2][kRight][4], Matrix<double> to,
                                      Index rows, Index columns) {
#pragma unroll
  for (int at = 0; at < 8 * kRight; ++at) {
    const int i = at / (4 * kRight), j = at / 4 % kRight, part = at % 4;
    const int row = 16 * i + 8 * (part / 2) + own_lane() / 4;
    const int column = 8 * j + 2 * (own_lane() % 4) + part % 2;
    if (row < rows && column < columns) to[row][column] = sums[i][j][part];
  }
}

// Tile (i, j) of x'x, or of x't past that. A tile on the diagonal also takes the first eight
// columns of t, which without permutations is all of them, so that x is read once.
template <class T, bool kDiagonal>
__device__ void multiply_tile(const Batch& batch, const Products& products, Index number,
                              Index side, Index tile) {
  const Samples x = batch.sides[side];
  const Index d = x.width, across = ceil_div(d, kTile), n_targets = products.layout.width();
  const Index i = tile % across, j = tile / across, t_first = kCornerTargets + (j - across) * kTile;
  if (j < i || (i == j) != kDiagonal || t_first >= greater(n_targets, kCornerTargets)) return;
  const auto piece = batch.rows.piece(number);
  const Centring* centres = products.centres + batch.column(piece.group, side);
  const int eighth = own_lane() / 4;
  const Fragment left(centres, i * kTile + eighth, d), right(centres, j * kTile + eighth, d);
  const bool cross = j >= across;
  const Index columns = cross ? n_targets - t_first : d - j * kTile;
  double sums[2][4][4] = {}, corner[2][1][4] = {};
  const auto sweep = [&](const auto& load_right) {
#pragma unroll 2
    for (Index top = piece.first; top < piece.last; top += 8) {
      double a[2][4], b[2][4], t[2][4];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Index wanted = top + 4 * half + own_lane() % 4, row = lesser(wanted, piece.last - 1);
        left.load<T>(x, row, wanted == row, a[half]);
        load_right(row, a[half], b[half]);
        if (kDiagonal)
          t[half][0] = products.targets[row * n_targets + lesser<Index>(eighth, n_targets - 1)];
      }
      multiply(sums, a, b, kDiagonal ? 4 : int(lesser(ceil_div(columns, 8), Index(4))));
      if (kDiagonal) multiply(corner, a, t, 1);
    }
  };
  using Four = double[4];
  if constexpr (kDiagonal) {
    sweep([](Index, const Four& a, Four& b) {
#pragma unroll
      for (int c = 0; c < 4; ++c) b[c] = a[c];
    });
  } else if (!cross) {
    sweep([&](Index row, const Four&, Four& b) { right.load<T>(x, row, true, b); });
  } else {
    sweep([&](Index row, const Four&, Four& b) {
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        b[c] = products.targets[row * n_targets + lesser(t_first + 8 * c + eighth, n_targets - 1)];
      }
    });
  }
  const Matrix<double> out = products.of(batch, number, side).from(i * kTile);
  store(sums, out.from(0, cross ? d + t_first : j * kTile), d - i * kTile, columns);
  if (kDiagonal) store(corner, out.from(0, d), d - i * kTile, n_targets);
}

constexpr int kProductThreads = 128;

// The two kinds of tile have a kernel each, since one would need the registers of both.
template <bool kDiagonal>
__global__ void __launch_bounds__(kProductThreads, 2)
    multiply_tiles(Batch batch, Products products) {
  const Index n_tiles = products.tiles.total;
  for (Index task = first_warp(); task < batch.rows.pieces.total * n_tiles; task += all_warps()) {
    const Index side = products.tiles.holding(task % n_tiles);
    const Index tile = task % n_tiles - products.tiles[side];
    if (batch.sides[side].float32) {
      multiply_tile<float, kDiagonal>(batch, products, task / n_tiles, side, tile);
    } else {
      multiply_tile<double, kDiagonal>(batch, products, task / n_tiles, side, tile);
    }
  }
}

// Adds up a group's pieces in order, and mirrors the upper triangle.
__global__ void add_pieces(Batch batch, Products products) {
  const Index size = products.entries.total;
  for (Index at = first_thread(); at < batch.n_groups() * size; at += all_threads()) {
    const Index group = at / size, side = products.entries.holding(at % size);
    const Matrix<double> total = products.of(batch, batch.rows.pieces[group], side);
    const Index entry = at % size - products.entries[side], d = batch.columns.size(side);
    const Index i = entry / total.stride, j = entry % total.stride;
    if (j < i || j >= d + products.layout.width()) continue;
    double sum = 0;
#pragma unroll 32
    for (Index piece = 0; piece < batch.rows.pieces.size(group); ++piece) {
      sum += total.data[piece * size + entry];
    }
    total[i][j] = sum;
    if (j < d) total[j][i] = sum;
  }
}

constexpr int kMostSolveThreads = 512;

struct Scratch {
  Index n_doubles, n_indices;  // a block
  double* doubles;
  Index* indices;
};

__global__ void __launch_bounds__(kMostSolveThreads, 1)
    solve_cells(Batch batch, Products products, Scratch scratch, Index first_draw) {
  const Index n_cells = batch.n_layers * batch.n_groups();
  for (Index cell = blockIdx.x; cell < n_cells; cell += gridDim.x) {
    if (!batch.estimable[cell]) continue;
    const Index layer = cell / batch.n_groups(), group = cell % batch.n_groups();
    const Index piece = batch.rows.pieces[group], d = batch.columns.size(layer);
    const Matrix<double> target = products.of(batch, piece, batch.n_layers);
    const LinearJob job{
        batch.rows.groups.size(group), d, products.of(batch, piece, layer), d, products.layout,
        {target.data, target.stride}};
    double* doubles = scratch.doubles + blockIdx.x * scratch.n_doubles;
    Index* indices = scratch.indices + blockIdx.x * scratch.n_indices;
    double* values = batch.results.values + first_draw * n_cells + cell;
    const Pivots x = whiten_products(WholeBlock(), job, doubles, indices);
    const Status status = estimate_draws(WholeBlock(), job, x, doubles, indices, values, n_cells);
    if (first_draw == 0 && threadIdx.x == 0) batch.results.status[cell] = status;
  }
}

Samples rank_features(const Call& call, const Index* y_order) {
  Queue& queue = call.queue;
  const Samples& y = call.problem.y;
  const Index n_items = y.width * call.n_rows();
  Keyed* items = queue.take<Keyed>(y_order ? n_items : 2 * n_items);
  double* features = queue.take<double>(3 * n_items);
  queue.each(n_items, key_targets, y, y_order, call.n_rows(), items);
  const Keyed* sorted = y_order ? items : sort_groups(call, items, items + n_items, y.width);
  queue.each(n_items, rank_targets, call.rows, y, sorted, features);
  return {features, 3 * y.width, 3 * y.width};
}

}  // namespace

Batch estimate_linear(const Call& call, const Index* y_order, const Results& results) {
  Queue& queue = call.queue;
  const Samples features = rank_features(call, y_order);
  const Batch batch = summarise_batch(call, features, results);
  const Index n_columns = call.problem.n_groups * batch.columns.total;
  Centring* centres = queue.take<Centring>(n_columns);
  queue.each(n_columns, centre_columns, batch.summaries, n_columns, centres);

  const Index raw = call.problem.y.width, n_sides = batch.n_layers + 1;
  const Index at_once = draws_at_once(call, sizeof(Index) + 2 * raw * sizeof(double));
  const Index most = TargetLayout{raw, 2 * raw, at_once}.width();
  const auto width = [&](Index side) {
    return side < batch.n_layers ? call.problem.layers[side].width : features.width;
  };
  const auto tiles = [&](Index side) {
    const Index across = ceil_div(width(side), kTile);
    return across * (across + ceil_div(greater(most - kCornerTargets, Index(0)), kTile));
  };
  Products products{centres,
                    {},
                    queue.take<double>(call.n_rows() * most),
                    most,
                    queue.ranges(n_sides, tiles),
                    queue.ranges(n_sides, [&](Index i) { return width(i) * (width(i) + most); }),
                    nullptr};
  products.sums = queue.take<double>(call.rows.pieces.total * products.entries.total);
  Index* partners = queue.take<Index>(at_once * call.n_rows());

  const unsigned blocks = blocks_for(queue.stream, call.n_cells(), 1);
  const int threads = int(lesser(round_up(call.widest() + most, kWarp), Index(kMostSolveThreads)));
  Scratch scratch{LinearJob::scratch_doubles(call.widest(), 2 * raw),
                  LinearJob::scratch_indices(call.widest(), 2 * raw), nullptr, nullptr};
  scratch.doubles = queue.take<double>(blocks * scratch.n_doubles);
  scratch.indices = queue.take<Index>(blocks * scratch.n_indices);

  const Index n_warps = call.rows.pieces.total * products.tiles.total;
  for (Index draw = 0; draw <= call.options.n_permutations && !queue.measuring(); draw += at_once) {
    products.layout = {raw, 2 * raw, lesser(at_once, call.options.n_permutations + 1 - draw)};
    pair_groups(call, partners, draw, products.layout.draws);
    queue.each(call.n_rows() * products.layout.width(), lay_targets, batch, products, partners);
    const LaunchShape shape{blocks_for(queue.stream, n_warps * kWarp, kProductThreads),
                            kProductThreads};
    queue.run(multiply_tiles<true>, shape, batch, products);
    if (products.tiles.total > n_sides) queue.run(multiply_tiles<false>, shape, batch, products);
    queue.each(call.problem.n_groups * products.entries.total, add_pieces, batch, products);
    queue.run(solve_cells, {blocks, threads}, batch, products, scratch, draw);
  }
  return batch;
}

}  // namespace ib::cuda::samples
