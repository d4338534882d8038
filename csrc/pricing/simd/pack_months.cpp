// Copies a panel's months into the chunks of network_layout.hpp, and forms each month's moments
// [Z'Z, Z'r] and managed portfolios. Z is the characteristics with a constant, and r the returns.
#include "common/simd/cholesky.hpp"
#include "common/simd/transpose.hpp"
#include "pricing/cpu/network.hpp"

namespace ib::IB_ISA {
namespace {

using namespace network;

class MonthPacker {
 public:
  MonthPacker(const Packing& packing, Index month)
      : packing_(packing),
        index_(month),
        month_(packing.months[month]),
        p_(packing.n_characteristics),
        n_(p_ + 1),
        padded_(int(round_up(n_ + 1, kLanes<float>))),
        floats_(Index(p_ + kLeaveOut) * kStride + Index(kChunk + n_) * padded_),
        leaves_out_(packing.data_rows > p_ + kLeaveOut),
        system_(n_, 1 + n_ * leaves_out_) {}

  void run(runtime::Context& context) {
    const bool with_moments = packing_.moments || packing_.portfolios;
    if (with_moments) system_.clear();
    const Index n_chunks = ceil_div(month_.n_stocks, kChunk);
    for (Index c = 0; c < n_chunks; ++c) {
      const Index first = month_.first_row + c * kChunk;
      const int count = int(lesser<Index>(kChunk, month_.n_stocks - c * kChunk));
      const Matrix<const float> source{packing_.characteristics + first * p_, p_};
      pack(source, packing_.returns + first, count, chunk(c));
      if (with_moments) add_moments(source, count, chunk(c));
      context.check();
    }
    for (int i = 0; packing_.moments && i < n_; ++i) {
      double* row = packing_.moments + (index_ * n_ + i) * (n_ + 1);
      for (int j = 0; j < i; ++j) row[j] = system_[j][i];
      for (int j = i; j <= n_; ++j) row[j] = system_[i][j];
    }
    if (!packing_.portfolios) return;
    solve_portfolios();
    if (!leaves_out_) return;
    const Matrix<const float> inverse = invert();
    for (Index c = 0; c < n_chunks; ++c) {
      leave_out(inverse, chunk(c));
      context.check();
    }
  }

 private:
  Matrix<float> chunk(Index c) const {
    if (!packing_.data) return {floats_.data(), kStride};
    return {packing_.data + (month_.first_chunk + c) * packing_.data_rows * kStride, kStride};
  }
  Matrix<float> spare() const { return {floats_.data() + (p_ + kLeaveOut) * kStride, padded_}; }
  double* portfolios() const { return packing_.portfolios + index_ * n_; }

  void pack(Matrix<const float> source, const double* returns, int count, Matrix<float> to) const {
    transpose(source, to, count, p_);
    for (int n = 0; n < count; ++n) {
      const bool known = returns[n] == returns[n];
      to[p_ + kPresent][n] = 1;
      to[p_ + kKnown][n] = known;
      to[p_ + kReturn][n] = known ? float(returns[n] / packing_.scale) : 0;
    }
    for (int row = 0; count < kChunk && row < p_ + kLeaveOut; ++row) {
      for (int n = count; n < kChunk; ++n) to[row][n] = 0;
    }
  }

  // The upper triangle only. A chunk is summed in float32, and chunks in float64.
  void add_moments(Matrix<const float> source, int count, Matrix<float> packed) const {
    const Matrix<float> right = spare(), sums = right.from(kChunk);
    for (int n = 0; n < count; ++n) {
      const float known = packed[p_ + kKnown][n];
      for (int j = 0; j < p_; ++j) right[n][j] = known * source[n][j];
      right[n][p_] = known;
      for (int j = n_; j < padded_; ++j) right[n][j] = packed[p_ + kReturn][n];
    }
    for (int j = 0; j < padded_; j += kTileColumns<float>) {
      const int columns = lesser(kTileColumns<float>, padded_ - j);
      multiply({packed.data, kStride}, {right[0] + j, padded_}, sums.from(0, j),
               lesser(n_, j + columns), count, columns, /*accumulate=*/false);
    }
    for (int i = 0; i < n_; ++i) {
      for (int j = i; j <= n_; ++j) system_[i][j] += sums[i][j];
    }
  }

  void solve_portfolios() const {
    // Each stock that the month lacks counts as a typical one with a return of zero.
    const double n_known = double(greater<Index>(month_.n_known, 1));
    const double n_lacking = greater(packing_.min_stocks - n_known, 0.0);
    const double ridge = kPortfolioRidge * n_known + kRankVariance * n_lacking;
    for (int i = 0; i < n_; ++i) {
      system_[i][i] += ridge;
      if (leaves_out_) system_[i][n_ + 1 + i] = 1;
    }
    system_.eliminate(ridge);
    system_.substitute(0, portfolios());
  }

  // Returns (Z'Z + ridge)^-1 = U'U. Elimination has turned the identity into the triangular U.
  Matrix<const float> invert() const {
    const runtime::Buffer<float> memory(Index(2 * n_) * padded_);
    const Matrix<float> lower{memory.data(), padded_}, upper = lower.from(n_), inverse = spare();
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j < padded_; ++j) lower[i][j] = j <= i ? float(system_[i][n_ + 1 + j]) : 0;
    }
    transpose({lower.data, padded_}, upper, n_, n_);
    for (int j = 0; j < n_; j += kTileColumns<float>) {
      multiply({upper[0] + j, padded_}, {lower[j] + j, padded_}, inverse.from(0, j), n_, n_ - j,
               lesser(kTileColumns<float>, padded_ - j), /*accumulate=*/false);
    }
    return {inverse.data, inverse.stride};
  }

  // Fills the kLeaveOut rows with (Z'Z + ridge)^-1 z e / (1 - h), for residual e and leverage h.
  void leave_out(Matrix<const float> inverse, Matrix<float> packed) const {
    const Matrix<float> drops = packed.from(p_ + kLeaveOut);
    multiply(inverse, {packed.data, kStride}, drops, n_, n_, kChunk, /*accumulate=*/false);
    for (int n = 0; n < kChunk; n += kLanes<float>) {
      Vector<float> leverage{}, residual = load(packed[p_ + kReturn] + n);
      for (int j = 0; j < n_; ++j) {
        leverage += load(packed[j] + n) * load(drops[j] + n);
        residual -= load(packed[j] + n) * float(portfolios()[j]);
      }
      const Vector<float> weight =
          load(packed[p_ + kKnown] + n) > 0 ? residual / (1.f - leverage) : Vector<float>{};
      for (int j = 0; j < n_; ++j) store(drops[j] + n, load(drops[j] + n) * weight);
    }
  }

  const Packing& packing_;
  const Index index_;
  const Month month_;
  const int p_, n_, padded_;  // characteristics; instruments; n_ + 1 in whole vectors
  const runtime::Buffer<float> floats_;
  const bool leaves_out_;
  const CholeskySystem system_;  // [Z'Z | Z'r], then the identity if it leaves out
};

}  // namespace

void pack_months(runtime::Context& context, const Packing& packing) {
  runtime::parallel_for(context, packing.n_months,
                        [&](Index month, int) { MonthPacker(packing, month).run(context); });
}

}  // namespace ib::IB_ISA
