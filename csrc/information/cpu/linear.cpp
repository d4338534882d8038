// The "linear" and "copula" estimators. Both multiply x with features of y in one pass, the
// features of many permutations side by side, and hand the sums to information/linear.hpp.
#include <cmath>
#include <optional>

#include "information/cpu/group.hpp"
#include "information/cpu/linear_by_column.hpp"
#include "information/cpu/linear_solve.hpp"
#include "information/cpu/moments.hpp"
#include "information/normal_quantile.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;

// One pass over x serves a batch of draws, whose features take up to 32 MB.
constexpr Index kBatchEntries = 1 << 22, kMostBatchDraws = 128;
constexpr Index kProductsPerTask = 1 << 23;
// A layer of up to this many entries is fetched into the cache while the one before is multiplied.
constexpr Index kMostPrefetched = 1 << 19;

// The normal quantiles of mid-rank / (n + 1).
class NormalScores {
 public:
  NormalScores(runtime::Context& context, Index n) : n_(n), untied_(n) {
    RowChunks((n + 1) / 2, /*fewest_rows=*/2048).run(context, [&](Index, Index first, Index last) {
      for (Index i = first; i < last; ++i) untied_[n - 1 - i] = -(untied_[i] = score(i, i + 1));
    });
  }

  // Writes a column of scores for each live column.
  void write(runtime::Context& context, const Columns& columns, Matrix<double> scores) const {
    const Index width = columns.width();
    RowChunks(width, ceil_div(8192, n_)).run(context, [&](Index, Index c, Index end) {
      for (; c < end; ++c) {
        const Buffer<Ranked> sorted = columns.sorted(context, c);
        for_each_run(context, sorted.data(), n_, [&](Index first, Index last) {
          const double value = last == first + 1 ? untied_[first] : score(first, last);
          for (Index i = first; i < last; ++i) scores[sorted[i].row][c] = value;
        });
      }
    });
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

// [x'x | x't], of which the first part has only its upper triangle, and only if `squares`.
class Products {
 public:
  Products(runtime::Context& context, const Columns& x, Matrix<const double> t, Index n_targets,
           bool squares = true, const Samples* upcoming = nullptr)
      : cross(round_up(x.width(), kPadding)),
        stride_(cross + round_up(n_targets, kPadding)),
        memory_(add_up(context, x, t, n_targets, squares, upcoming)) {}

  Matrix<double> sums() const { return {memory_.data(), stride_}; }

  const Index cross;

 private:
  Buffer<double> add_up(runtime::Context& context, const Columns& x, Matrix<const double> t,
                        Index n_targets, bool squares, const Samples* upcoming) const {
    const Buffer<double> scales(2 * x.width());
    double *gains = scales.data(), *offsets = gains + x.width();
    for (Index c = 0; c < x.width(); ++c) {
      const Centring centre = Centring::of(x.summaries[c]);
      gains[c] = centre.gain;
      offsets[c] = centre.offset;
    }
    const Centred centred{x.samples, x.width(), x.live.data(), gains, offsets, upcoming};
    const Index size = cross * stride_;
    const RowChunks chunks(x.n,
                           greater(2 * stride_, kProductsPerTask / greater(size, Index(1024))));
    return sum_chunks(context, chunks, size, [&](Index first, Index last, double* part) {
      IB_DISPATCH(add_products)(centred, t, n_targets, first, last, squares, {part, stride_});
    });
  }

  Index stride_;
  Buffer<double> memory_;
};

// The centred features of y, and their covariance. Rows are not padded; the products read past
// each one's end, and ignore what they find.
class Target {
 public:
  Target(const Group& group, const NormalScores* scores)
      : group_(group),
        given_layout_{scores ? 0 : group.y.width(), (scores ? 1 : 2) * group.y.width(), 1},
        width_(given_layout_.width() - 1),
        given_(padded(given_memory_, given_layout_)),
        covariance_(width_ * width_) {
    if (scores) {
      scores->write(group.context, group.y, given_.from(0, 1));
    } else {
      write_rank_features(given_.from(0, 1));
    }
    centre(given_.from(0, 1));
  }

  Index batch() const {
    return std::clamp<Index>(kBatchEntries / (group_.n() * given_layout_.features), 1,
                             kMostBatchDraws);
  }

  // Lays out the features for the batch of draws that starts at `first_draw`.
  void prepare(Index first_draw) {
    const Index n = group_.n(), draws = lesser(batch(), group_.n_draws() - first_draw);
    layout = {given_layout_.raw, given_layout_.features, draws};
    if (first_draw + draws == 1) {
      columns = {given_.data, given_.stride};
      return;
    }
    const Matrix<Index> partners{partners_.reserve(draws * n), n};
    RowChunks(draws, ceil_div(4096, n)).run(group_.context, [&](Index, Index draw, Index last) {
      for (; draw < last; ++draw) group_.pair(partners[draw], first_draw + draw);
    });
    const Matrix<double> t = padded(batch_memory_, layout);
    const Index start = layout.start(0);
    constexpr Index kCachedRows = 256;
    RowChunks(n, kLightRows / draws).run(group_.context, [&](Index, Index begin, Index end) {
      for (Index first = begin; first < end; first += kCachedRows) {
        const Index last = lesser(end, first + kCachedRows);
        for (Index row = first; row < last; ++row) std::copy_n(given_[row], start, t[row]);
        for (Index c = 0; c < draws * layout.features; ++c) {
          const Index *partner = partners[c / layout.features], from = start + c % layout.features;
          for (Index row = first; row < last; ++row) t[row][start + c] = given_[partner[row]][from];
        }
      }
    });
    columns = {t.data, t.stride};
  }

  Matrix<const double> covariance() const { return {covariance_.data(), width_}; }

  // The batch that was prepared last.
  TargetLayout layout{};
  Matrix<const double> columns;

 private:
  Matrix<double> padded(Buffer<double>& memory, const TargetLayout& shape) const {
    const Matrix<double> t{memory.reserve(group_.n() * shape.width() + kPadding), shape.width()};
    std::fill_n(t[group_.n()], kPadding, 0.0);
    return t;
  }

  // y's own columns, then each one's centred rank and its square.
  void write_rank_features(Matrix<double> out) const {
    const Columns& y = group_.y;
    for (Index c = 0; c < y.width(); ++c) {
      const Centring centre = Centring::of(y.summaries[c]);
      const Buffer<Ranked> sorted = y.sorted(group_.context, c);
      for_each_run(group_.context, sorted.data(), y.n, [&](Index first, Index last) {
        const double rank = centred_rank(first, last, y.n);
        for (Index i = first; i < last; ++i) {
          double* row = out[sorted[i].row];
          row[c] = centre(sorted[i].value);
          row[y.width() + 2 * c] = rank;
          row[y.width() + 2 * c + 1] = rank * rank;
        }
      });
    }
  }

  // Finds the covariance, takes out the means, and writes the constant before them.
  void centre(Matrix<double> t) {
    const Columns live(group_.context, {t.data, width_, t.stride}, group_.n());
    const Products products(group_.context, live, /*t=*/{}, /*n_targets=*/0);
    std::fill_n(covariance_.data(), width_ * width_, 0.0);
    // A constant feature comes out as exactly zero.
    std::vector<double> means(t[0], t[0] + width_);
    for (Index i = 0; i < live.width(); ++i) {
      const Centring own = Centring::of(live.summaries[i]);
      means[live.live[i]] = own.offset / own.gain;
      for (Index j = i; j < live.width(); ++j) {
        const Index a = live.live[i], b = live.live[j];
        const double gain = own.gain * Centring::of(live.summaries[j]).gain;
        covariance_[a * width_ + b] = covariance_[b * width_ + a] = products.sums()[i][j] / gain;
      }
    }
    RowChunks(live.n, kLightRows).run(group_.context, [&](Index, Index row, Index last) {
      for (; row < last; ++row) {
        t[row][-1] = 1;
        for (Index c = 0; c < width_; ++c) t[row][c] -= means[c];
      }
    });
  }

  const Group& group_;
  const TargetLayout given_layout_;
  const Index width_;
  Buffer<double> given_memory_, batch_memory_;
  const Matrix<double> given_;
  Buffer<double> covariance_;
  Buffer<Index> partners_;
};

// One layer, with all that its batches of draws share: its summaries or scores, and its factor.
class Layer {
 public:
  Layer(runtime::Context& context, const ResultCell& cell, const NormalScores* scores)
      : context_(context),
        values_(cell.values),
        step_(cell.step),
        x_(scores ? score(cell.x, *scores) : cell.x) {}

  Status estimate(const Target& target, Index first_draw, const Samples* upcoming = nullptr) {
    Products products(context_, x_, target.columns, target.layout.width(), !first_, upcoming);
    const LinearJob job{x_.n,           x_.width(),    products.sums(),
                        products.cross, target.layout, target.covariance()};
    if (!first_) first_.emplace(std::move(products));
    return IB_DISPATCH(solve_linear)(job, factor_, values_ + first_draw * step_, step_, context_);
  }

 private:
  Columns score(const Columns& x, const NormalScores& scores) {
    const Index d = x.width();
    scores.write(context_, x, {scores_.reserve(x.n * d), d});
    return {context_, {scores_.data(), d, d}, x.n};
  }

  runtime::Context& context_;
  double* values_;
  Index step_;
  Buffer<double> scores_;
  Columns x_;
  std::optional<Products> first_;  // the factor lies in it
  Factor factor_;
};

}  // namespace

void estimate_linear(const Group& group) {
  const Problem& problem = group.problem;
  const Index n = group.n();
  if (too_wide(group.y.width(), n)) {
    return group.for_each_cell([](const ResultCell& cell) { cell.status = Status::too_few_rows; });
  }
  std::optional<NormalScores> normal;
  if (group.options.method == Method::copula) normal.emplace(group.context, n);
  const NormalScores* scores = normal ? &*normal : nullptr;
  Target target(group, scores);
  target.prepare(0);
  if (problem.matrix && !scores) {
    const TargetLayout& layout = target.layout;
    return score_columns(group, {layout.features, target.columns.from(0, layout.start(0)),
                                 target.covariance().from(layout.raw, layout.raw)});
  }
  // Layers are kept only if later batches of draws will need their factors.
  std::vector<std::optional<Layer>> kept(group.n_draws() > target.batch() ? problem.n_layers : 0);
  group.for_each_cell([&](const ResultCell& cell) {
    if (too_wide(cell.x.width(), n)) {
      cell.status = Status::too_few_rows;
      return;
    }
    // The next layer's first pass would wait for memory, which is idle during these products.
    const Samples next = group.layer(lesser(cell.layer + 1, problem.n_layers - 1));
    const bool fetch =
        !scores && next.data != cell.x.samples.data && n * next.width <= kMostPrefetched;
    Layer layer(group.context, cell, scores);
    cell.status = layer.estimate(target, 0, fetch ? &next : nullptr);
    if (!kept.empty()) kept[cell.layer].emplace(std::move(layer));
  });
  for (Index draw = target.batch(); draw < group.n_draws(); draw += target.batch()) {
    target.prepare(draw);
    group.for_each_layer([&](Index layer) {
      if (kept[layer]) kept[layer]->estimate(target, draw);
    });
  }
}

}  // namespace ib::mi
