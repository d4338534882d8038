// The kernels of information/cpu/moments.hpp. The products centre a block of rows into float64, and
// multiply it in tiles that stay in registers.
#include "information/cpu/moments.hpp"

#include "common/cpu/buffer.hpp"
#include "common/simd/vector.hpp"

namespace ib::IB_ISA {
namespace {

using mi::Samples;
using V = Vector<double>;
constexpr int kWide = kLanes<double>;

template <class T, int Rows>
IB_INLINE void summarise_rows(const Samples& samples, Index first, double weight, double* out) {
  const Index width = samples.width;
  double *low = out, *high = out + width, *sum = out + 2 * width;
  const T* rows[Rows];
  for (int r = 0; r < Rows; ++r) rows[r] = samples.row<T>(first + r);
#pragma omp simd
  for (Index c = 0; c < width; ++c) {
    // The mean only centres, so it can be rough. A sixteenth of eight values cannot overflow.
    T least = rows[0][c], most = least, total = least / 16;
    for (int r = 1; r < Rows; ++r) {
      least = lesser(least, rows[r][c]);
      most = greater(most, rows[r][c]);
      total += rows[r][c] / 16;
    }
    low[c] = lesser<double>(low[c], least);
    high[c] = greater<double>(high[c], most);
    sum[c] += total * (16 * weight);
  }
}

template <class T>
void summarise_as(const Samples& samples, Index n, double weight, double* out) {
  Index row = 0;
  for (; row + 8 <= n; row += 8) summarise_rows<T, 8>(samples, row, weight, out);
  for (; row < n; ++row) summarise_rows<T, 1>(samples, row, weight, out);
}

constexpr Index kBlockRows = 64;

template <class T>
IB_INLINE V widen(const T* from) {
  V values{};
  for (int lane = 0; lane < kWide; ++lane) values[lane] = from[lane];
  return values;
}

// Centres the live columns, a run of adjacent ones at a time. A run's last vector overlaps the one
// before it; only runs shorter than a vector go one column at a time.
template <class T>
void pack(const mi::Centred& x, Index first, Index rows, Matrix<double> block) {
  const T* in[kBlockRows];
  for (Index r = 0; r < rows; ++r) in[r] = x.samples.row<T>(first + r);
  for (Index start = 0, end = 1; start < x.width; start = end++) {
    const Index skipped = x.live[start] - start;
    while (end < x.width && x.live[end] == end + skipped) ++end;
    const bool wide = end - start >= kWide;
    for (Index next = start; next < end; next += wide ? kWide : 1) {
      const Index c = wide ? lesser(next, end - kWide) : next, from = c + skipped;
      if (wide) {
        const V gain = load(x.gains + c), offset = load(x.offsets + c);
#pragma GCC unroll 4
        for (Index r = 0; r < rows; ++r) store(block[r] + c, widen(in[r] + from) * gain - offset);
      } else {
        const double gain = x.gains[c], offset = x.offsets[c];
        for (Index r = 0; r < rows; ++r) block[r][c] = in[r][from] * gain - offset;
      }
    }
  }
}

// Addresses to prefetch, a few bytes at each step of a product. All at once, they would stall it.
struct Prefetch {
  static constexpr std::uintptr_t kStep = 16;
  std::uintptr_t at = 0, end = 0;
};

constexpr int kRows = kRegisters / 4, kVectors = 3;

// sums += a'b, for kRows columns of a and `Vectors` vectors of b.
template <int Vectors>
IB_INLINE void add_tile(Matrix<const double> a, Matrix<const double> b, Index depth,
                        Matrix<double> sums, Prefetch& ahead) {
  V tile[kRows][Vectors] = {};
  const std::uintptr_t from = ahead.at < ahead.end ? ahead.at : std::uintptr_t(a.data);
  ahead.at += depth * ahead.kStep;
  for (Index k = 0; k < depth; ++k) {
    __builtin_prefetch(reinterpret_cast<const void*>(from + k * ahead.kStep), 0, 1);
    V right[Vectors];
    for (int v = 0; v < Vectors; ++v) right[v] = load(b[k] + v * kWide);
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < Vectors; ++v) tile[r][v] += splat(a[k][r]) * right[v];
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      store(sums[r] + v * kWide, load(sums[r] + v * kWide) + tile[r][v]);
    }
  }
}

void add_strip(Matrix<const double> a, Matrix<const double> b, Index columns, Index depth,
               Matrix<double> sums, Prefetch& ahead) {
  for (Index at = 0, left = ceil_div(columns, kWide); left > 0;) {
    // Four vectors go as two pairs: a single one has too few sums to hide the latency.
    const Index vectors = left == 4 ? 2 : lesser(left, Index(kVectors));
    (vectors == 3   ? add_tile<3>
     : vectors == 2 ? add_tile<2>
                    : add_tile<1>)(a, b.from(0, at), depth, sums.from(0, at), ahead);
    at += vectors * kWide;
    left -= vectors;
  }
}

// Adds `Rows` rows to the sums of add_column_products.
template <class T, int Rows>
IB_INLINE void add_column_rows(const mi::Centred& x, Matrix<const double> t, Index n_targets,
                               Index first, Matrix<double> sums) {
  const T* rows[Rows];
  for (int r = 0; r < Rows; ++r) rows[r] = x.samples.row<T>(first + r);
  const double *gains = x.gains, *offsets = x.offsets;
  double *plain = sums[n_targets], *squares = sums[n_targets + 1];
#pragma omp simd
  for (Index c = 0; c < x.width; ++c) {
    double sum = 0, square = 0;
    for (int r = 0; r < Rows; ++r) {
      const double value = rows[r][c] * gains[c] - offsets[c];
      sum += value;
      square += value * value;
    }
    plain[c] += sum;
    squares[c] += square;
  }
  for (Index j = 0; j < n_targets; ++j) {
    double weights[Rows], *products = sums[j];
    for (int r = 0; r < Rows; ++r) weights[r] = t[first + r][j];
#pragma omp simd
    for (Index c = 0; c < x.width; ++c) {
      double sum = 0;
      for (int r = 0; r < Rows; ++r) sum += (rows[r][c] * gains[c] - offsets[c]) * weights[r];
      products[c] += sum;
    }
  }
}

template <class T>
void add_columns_as(const mi::Centred& x, Matrix<const double> t, Index n_targets, Index first,
                    Index last, Matrix<double> sums) {
  for (; first + 4 <= last; first += 4) add_column_rows<T, 4>(x, t, n_targets, first, sums);
  for (; first < last; ++first) add_column_rows<T, 1>(x, t, n_targets, first, sums);
}

}  // namespace

void summarise(const Samples& samples, Index n, double weight, double* out) {
  for (Index c = 0; c < samples.width; ++c) {
    out[c] = kInfinity;
    out[samples.width + c] = -kInfinity;
    out[2 * samples.width + c] = 0;
  }
  (samples.float32 ? summarise_as<float> : summarise_as<double>)(samples, n, weight, out);
}

void add_products(const mi::Centred& x, Matrix<const double> t, Index n_targets, Index first,
                  Index last, bool squares, Matrix<double> sums) {
  const Index cross = round_up(x.width, mi::kPadding);
  // A few targets join the block, since alone they would make a narrow, slow tile.
  const Index joined = squares && n_targets <= 2 * mi::kPadding ? round_up(n_targets, kWide) : 0;
  // An odd number of cache lines a row, so that a column of the block spreads over the cache.
  const Index stride = round_up(cross + joined, mi::kPadding) | mi::kPadding;
  const Index depth = lesser(last - first, kBlockRows);
  runtime::Buffer<double> memory(depth * stride);
  const Matrix<double> block{memory.data(), stride};
  const Matrix<const double> packed{block.data, stride};
  for (Index r = 0; r < depth; ++r) {
    for (Index c = x.width; c < cross; ++c) block[r][c] = 0;
  }
  Prefetch ahead;
  if (x.upcoming && !x.upcoming->order) {
    ahead = {std::uintptr_t(x.upcoming->from(first).data),
             std::uintptr_t(x.upcoming->from(last).data)};
  }
  for (; first < last; first += depth) {
    const Index rows = lesser(depth, last - first);
    (x.samples.float32 ? pack<float> : pack<double>)(x, first, rows, block);
    for (Index c = 0; c < joined; c += kWide) {
      for (Index r = 0; r < rows; ++r) store(block[r] + cross + c, load(t[first + r] + c));
    }
    for (Index i = 0; i < x.width; i += kRows) {
      const Matrix<const double> a = packed.from(0, i);
      if (squares)
        add_strip(a, a, (joined ? cross + joined : x.width) - i, rows, sums.from(i, i), ahead);
      if (joined || !n_targets) continue;
      add_strip(a, t.from(first), n_targets, rows, sums.from(i, cross), ahead);
    }
  }
}

void add_column_products(const mi::Centred& x, Matrix<const double> t, Index n_targets, Index first,
                         Index last, Matrix<double> sums) {
  (x.samples.float32 ? add_columns_as<float> : add_columns_as<double>)(x, t, n_targets, first, last,
                                                                       sums);
}

}  // namespace ib::IB_ISA
