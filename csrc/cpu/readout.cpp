// The "linear" and "copula" estimators. Both multiply x with features of y in one pass, the
// features of many permutations side by side, and hand the sums to core/readout.hpp.
#include <cmath>
#include <optional>

#include "cpu/estimator.hpp"
#include "cpu/moments.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;

// For p <= 1/2. A rational first guess (Abramowitz and Stegun 26.2.23), then the Taylor series of
// the inverse about it.
double normal_quantile(double p) {
  const double t = std::sqrt(-2 * std::log(p));
  const double z = (2.515517 + t * (0.802853 + t * 0.010328)) /
                       (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) -
                   t;
  const double u =
      (p - 0.5 * std::erfc(-z * M_SQRT1_2)) * std::sqrt(2 * M_PI) * std::exp(z * z / 2);
  return z + u * (1 + u * (z / 2 + u * ((1 + 2 * z * z) / 6 + u * z * (7 + 6 * z * z) / 24)));
}

// The normal quantiles of mid-rank / (n + 1).
class NormalScores {
 public:
  NormalScores(runtime::Context& context, Index n) : n_(n), untied_(n) {
    RowChunks((n + 1) / 2, 2048).run(context, [&](Index, Index first, Index last) {
      for (Index i = first; i < last; ++i) untied_[n - 1 - i] = -(untied_[i] = score(i, i + 1));
    });
  }

  // Row-major, one column for each live one.
  Buffer<double> of(runtime::Context& context, const Columns& columns) const {
    const Index width = columns.width();
    Buffer<double> scores(n_ * width);
    RowChunks(width, ceil_div(8192, n_)).run(context, [&](Index, Index c, Index end) {
      for (; c < end; ++c) {
        const Buffer<Ranked> sorted = columns.sorted(context, c);
        for_each_run(sorted.data(), n_, [&](Index first, Index last) {
          const double value = last == first + 1 ? untied_[first] : score(first, last);
          for (Index i = first; i < last; ++i) scores[sorted[i].row * width + c] = value;
        });
      }
    });
    return scores;
  }

 private:
  double score(Index first, Index last) const {
    const Index twice = first + last + 1, mirrored = 2 * (n_ + 1) - twice;
    const double z = normal_quantile(0.5 * double(lesser(twice, mirrored)) / double(n_ + 1));
    return twice < mirrored ? z : -z;
  }

  Index n_;
  Buffer<double> untied_;
};

// [x'x | x't], of which the first part has only its upper triangle.
class Products {
 public:
  Products(runtime::Context& context, const Columns& x, Matrix<const double> t, Index n_targets,
           const Samples* upcoming = nullptr)
      : cross(round_up(x.width(), kPadding)) {
    std::vector<double> gains, offsets;
    for (const Summary& summary : x.summaries) {
      const Centring centre = Centring::of(summary);
      gains.push_back(centre.gain);
      offsets.push_back(centre.offset);
    }
    const Centred centred{x.samples,    x.width(),      x.live.data(),
                          gains.data(), offsets.data(), upcoming};
    const Index stride = cross + round_up(n_targets, kPadding), size = cross * stride;
    const RowChunks chunks(x.n, greater(2 * stride, (1 << 23) / greater(size, Index(1024))));
    const Index rows_a_check = greater(Index(96), (1 << 28) / size);
    sums = {memory_.reserve(chunks.count() * size), stride};
    chunks.run(context, [&](Index chunk, Index first, Index last) {
      const Matrix<double> part = sums.from(chunk * cross);
      std::fill_n(part.data, size, 0.0);
      for (; first < last; first += rows_a_check) {
        IB_DISPATCH(add_products)(centred, t, n_targets, first, lesser(last, first + rows_a_check),
                                  part);
        if (first + rows_a_check < last) context.check();
      }
    });
    for (Index chunk = 1; chunk < chunks.count(); ++chunk) {
      for (Index i = 0; i < size; ++i) memory_[i] += memory_[chunk * size + i];
    }
  }

  Index cross;
  Matrix<double> sums;

 private:
  Buffer<double> memory_;
};

// The centred features of y, and their covariance.
class Target {
 public:
  Target(const Group& group, const NormalScores* scores)
      : group_(group),
        raw_(scores ? 0 : group.y.width()),
        features_(scores ? group.y.width() : 2 * raw_),
        width_(raw_ + features_),
        columns_(scores ? scores->of(group.context, group.y)
                        : rank_features(group.context, group.y)),
        covariance_(width_ * width_) {
    const Index n = group.n();
    for (Index c = 0; c < width_; ++c) {
      // Shifted by the first row, so that a constant feature comes out as exactly zero.
      const double shift = columns_[c];
      double sum = 0;
      for (Index row = 0; row < n; ++row) sum += columns_[row * width_ + c] - shift;
      const double mean = shift + sum / n;
      for (Index row = 0; row < n; ++row) columns_[row * width_ + c] -= mean;
    }
    const Columns live(group.context, {columns_.data(), width_, width_}, n);
    const Products products(group.context, live, {}, 0);
    std::fill_n(covariance_.data(), width_ * width_, 0.0);
    for (Index i = 0; i < live.width(); ++i) {
      for (Index j = i; j < live.width(); ++j) {
        const double gain = Centring::of(live.summaries[i]).gain;
        covariance_[live.live[j] * width_ + live.live[i]] =
            covariance_[live.live[i] * width_ + live.live[j]] =
                products.sums[i][j] / (gain * Centring::of(live.summaries[j]).gain);
      }
    }
  }

  // Draws that one pass over x serves, within some 32 MB.
  Index batch() const { return std::clamp<Index>((1 << 22) / (group_.n() * features_), 1, 128); }

  void prepare(Index first_draw, Index draws) {
    const Index n = group_.n();
    layout_ = {raw_, features_, draws};
    // Rows are not padded; the products read past each one's end, and ignore what they find.
    const Index stride = layout_.width();
    const Matrix<double> t{memory_.reserve(n * stride + kPadding), stride};
    targets_ = {t.data, stride};
    std::fill_n(t[n], kPadding, 0.0);
    for (Index row = 0; row < n; ++row) {
      t[row][0] = 1;
      for (Index c = 0; c < raw_; ++c) t[row][1 + c] = columns_[row * width_ + c];
    }
    Buffer<Index> partner(n);
    for (Index draw = 0; draw < draws; ++draw) {
      group_.pair(partner.data(), first_draw + draw);
      for (Index c = 0; c < features_; ++c) {
        const Matrix<double> out = t.from(0, layout_.start(draw) + c);
        for (Index row = 0; row < n; ++row) *out[row] = columns_[partner[row] * width_ + raw_ + c];
      }
    }
  }

  Status read(const Columns& x, double* values, Index step,
              const Samples* upcoming = nullptr) const {
    const Products products(group_.context, x, targets_, layout_.width(), upcoming);
    const Readout job{
        x.n, x.width(), products.sums, products.cross, layout_, {covariance_.data(), width_}};
    return IB_DISPATCH(finish_readout)(job, values, step, group_.context);
  }

 private:
  // y's own columns, then each one's centred rank and its square.
  static Buffer<double> rank_features(runtime::Context& context, const Columns& y) {
    const Index raw = y.width();
    Buffer<double> columns(y.n * 3 * raw);
    for (Index c = 0; c < raw; ++c) {
      const Centring centre = Centring::of(y.summaries[c]);
      const Buffer<Ranked> sorted = y.sorted(context, c);
      for_each_run(sorted.data(), y.n, [&](Index first, Index last) {
        const double rank = centred_rank(first, last, y.n);
        for (Index i = first; i < last; ++i) {
          double* row = &columns[sorted[i].row * 3 * raw];
          row[c] = centre(sorted[i].value);
          row[raw + 2 * c] = rank;
          row[raw + 2 * c + 1] = rank * rank;
        }
      });
    }
    return columns;
  }

  const Group& group_;
  Index raw_, features_, width_;
  Buffer<double> columns_, covariance_, memory_;
  TargetLayout layout_{};
  Matrix<const double> targets_;
};

}  // namespace

void estimate_readout(const Group& group) {
  const Index n = group.n();
  if (too_wide(group.y.width(), n)) {
    return group.for_each_cell([](const Cell& cell) { cell.status = Status::too_few_rows; });
  }
  std::optional<NormalScores> scores;
  if (group.options.method == Method::copula) scores.emplace(group.context, n);
  Target target(group, scores ? &*scores : nullptr);
  for (Index draw = 0; draw < group.n_draws(); draw += target.batch()) {
    target.prepare(draw, lesser(target.batch(), group.n_draws() - draw));
    group.for_each_cell([&](const Cell& cell) {
      const Index d = cell.x.width();
      double* values = cell.values + draw * cell.step;
      Status status = Status::too_few_rows;
      if (!too_wide(d, n) && scores) {
        const Buffer<double> x = scores->of(group.context, cell.x);
        status = target.read(Columns(group.context, {x.data(), d, d}, n), values, cell.step);
      } else if (!too_wide(d, n)) {
        // The products leave the memory bus idle, and the next layer's first pass is bound by it.
        const Samples next = group.layer(lesser(cell.layer + 1, group.problem.n_layers - 1));
        const bool fetch = next.data != cell.x.samples.data && n * next.width <= (1 << 19);
        status = target.read(cell.x, values, cell.step, fetch ? &next : nullptr);
      }
      if (draw == 0) cell.status = status;
    });
  }
}

}  // namespace ib::mi
