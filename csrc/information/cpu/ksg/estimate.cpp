// The KSG estimators: neighbours from a tree on (x, y), then counts in each margin, by bisection
// where it is one column and by a tree of its own otherwise. A group indexes y once for all its
// layers, and a layer indexes x once for all its permutations.
#include "information/ksg.hpp"

#include <cmath>
#include <optional>

#include "information/cpu/ksg/margin.hpp"
#include "information/cpu/ksg/sparse.hpp"
#include "information/cpu/ksg/strips.hpp"
#include "information/cpu/ksg/table.hpp"
#include "information/cpu/matrix/column_pairs.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;
using runtime::Context;

// One layer of one group, for one pairing of rows after another.
class KsgEstimator {
 public:
  KsgEstimator(const Group& group, const Margin& x, const Margin& y)
      : context_(group.context),
        x_(x),
        y_(y),
        n_(x.points.n),
        k_(group.options.k),
        algorithm2_(group.options.method == Method::ksg2),
        margin_(greater(x.points.margin, y.points.margin)),
        in_x_(n_),
        in_y_(n_),
        joint_(n_) {
    if (!algorithm2_) return;
    for (auto [margin, shared] : {std::pair{&x, &x_shared_}, std::pair{&y, &y_shared_}}) {
      for (Index row = 0; row < n_; ++row) in_x_[row].radius = margin_;
      margin->count(context_, in_x_.data());
      shared->resize(n_);
      for (Index row = 0; row < n_; ++row) (*shared)[row] = in_x_[row].count > 1;
    }
  }

  Status run(const Index* partner, const DigammaTable& psi, double& value,
             const SparseColumn* sparse = nullptr) {
    if (!find_radii_in_strips(partner)) find_radii(partner);
    x_.count(context_, in_x_.data());
    y_.count(context_, in_y_.data());
    KsgMean mean(psi(n_ + (sparse ? sparse->left_out() : 0)), k_);
    for (Index row = 0; row < n_; ++row) {
      const bool by_extent = joint_[row] == kByExtent;
      Counts counts{by_extent ? k_ + 1 : joint_[row], in_x_[row].count, in_y_[partner[row]].count};
      if (sparse) {
        const double to_zero = std::fabs(*x_.points[row] - *x_.points[n_ - 1]);
        sparse->add_left_out(counts, to_zero <= in_x_[row].radius, *y_.points[row],
                             in_y_[row].radius);
      }
      const double term = by_extent ? ksg2_term(psi, k_, counts) : ksg_term(psi, counts);
      mean.add(sparse ? sparse->weights[row] : 1, term, counts);
    }
    return mean.finish(value);
  }

 private:
  // In place of a joint count: the row takes algorithm 2's term.
  static constexpr Index kByExtent = 0;

  // As find_radii, but faster. False if the strips do not suit, or if a row has k copies, since
  // then its copies must be counted.
  bool find_radii_in_strips(const Index* partner) {
    if (algorithm2_ || k_ != kStripNeighbours || x_.points.width + y_.points.width > 2)
      return false;
    if (n_ < kFewestStripRows || n_ > kMostStripRows) return false;
    const Buffer<StripDistances> found =
        search_strips(context_, x_.sorted(), y_.sorted(), partner, n_);
    for (Index row = 0; row < n_; ++row) {
      const double* nearest = found[row].to;
      const double radius = counting_radius(nearest[k_], margin_);
      if (nearest[k_] <= radius) return false;
      in_x_[row].radius = in_y_[partner[row]].radius = radius;
      joint_[row] = 0;
      for (Index j = 0; j < kStripNeighbours; ++j) joint_[row] += nearest[j] <= radius;
    }
    return true;
  }

  // Sets each row's radii in the margins, and its joint count.
  void find_radii(const Index* partner) {
    const KdTree tree(context_, {x_.points, &y_.points, partner});
    // The row itself is the nearest. Algorithm 2 looks one further, to see a tie.
    const Index size = k_ + 1 + algorithm2_;
    tree.for_each_leaf(context_, [&](Index node, const KdNode& leaf) {
      Buffer<double> distances(leaf.count * size);
      Buffer<Index> positions(algorithm2_ ? leaf.count * size : 0);
      IB_DISPATCH(find_nearest)
      (tree.view(), node, size, distances.data(), positions.data(), context_);
      double recount[kLeafRows];  // the radius if it may hold more rows than were found, or -1
      Index counts[kLeafRows];
      for (Index i = 0; i < leaf.count; ++i) {
        const Index row = tree.row(leaf.first + i);
        const double* nearest = &distances[i * size];
        double &x_radius = in_x_[row].radius, &y_radius = in_y_[partner[row]].radius;
        recount[i] = -1;
        if (algorithm2_ && !x_shared_[row] && !y_shared_[partner[row]] &&
            untied(nearest[k_ - 1], nearest[k_], nearest[k_ + 1], margin_)) {
          const Index at = leaf.first + i, *near = &positions[i * size];
          x_radius = extent(tree.view(), at, near, 0, x_.points.width) + margin_;
          y_radius = extent(tree.view(), at, near, x_.points.width, tree.view().width) + margin_;
          counts[i] = kByExtent;
          continue;
        }
        const double radius = counting_radius(nearest[k_], margin_);
        x_radius = y_radius = radius;
        counts[i] = 0;
        for (Index j = 0; j <= k_; ++j) counts[i] += nearest[j] <= radius;
        if (counts[i] > k_) recount[i] = radius;
      }
      IB_DISPATCH(count_within)(tree.view(), node, recount, counts, context_);
      for (Index i = 0; i < leaf.count; ++i) joint_[tree.row(leaf.first + i)] = counts[i];
    });
  }

  // How far the k neighbours lie from the point `at`, in columns [first, last).
  double extent(const KdView& tree, Index at, const Index* near, Index first, Index last) const {
    const Matrix<double> points{tree.points, tree.stride};
    double most = 0;
    for (Index j = 0; j <= k_; ++j) {
      for (Index c = first; c < last; ++c) {
        most = greater(most, std::fabs(points[near[j]][c] - points[at][c]));
      }
    }
    return most;
  }

  Context& context_;
  const Margin &x_, &y_;
  const Index n_, k_;
  const bool algorithm2_;
  const double margin_;
  Buffer<RadiusQuery> in_x_, in_y_;  // each by its own side's row
  Buffer<Index> joint_;
  std::vector<bool> x_shared_, y_shared_;  // whether another row has the same value there
};

void estimate_cell(const Group& group, const Margin& y, const DigammaTable& psi,
                   const ResultCell& cell) {
  const Margin x(group.context, {group.context, cell.x});
  KsgEstimator estimate(group, x, y);
  Buffer<Index> partner(group.n());
  for (Index draw = 0; draw < group.n_draws(); ++draw) {
    group.pair(partner.data(), draw);
    const Status status = estimate.run(partner.data(), psi, cell.values[draw * cell.step]);
    if (draw == 0) cell.status = status;
    if (draw > 0) group.context.check();
  }
}

void estimate_sparse(const Group& group, const Margin& all_y, const DigammaTable& psi,
                     const Levels& levels, Index column) {
  Context& context = group.context;
  const SparseColumn sparse(group, levels, column);
  Samples samples = group.layer(column);
  samples.order = sparse.entries.data();
  group.with_cell(
      column, Columns(context, samples, Index(sparse.rows.size())), [&](const ResultCell& cell) {
        const Margin x(context, {context, cell.x, sparse.weights.data()});
        const Margin y(context, {all_y.points, sparse.rows});
        std::vector<Index> partner(cell.x.n);
        std::iota(partner.begin(), partner.end(), Index(0));
        cell.status = KsgEstimator(group, x, y).run(partner.data(), psi, *cell.values, &sparse);
      });
}

}  // namespace

void estimate_ksg(const ColumnPairs& pairs) {
  runtime::Context& context = pairs.context;
  const DigammaTable psi(pairs.n);
  const auto margins = pairs.prepare<Margin>([&](const Columns& column) {
    return Margin(context, {context, column});
  });
  std::vector<Index> partner(pairs.n);
  std::iota(partner.begin(), partner.end(), Index(0));
  pairs.for_each(/*symmetric=*/true, [&](const Group& group, const ResultCell& cell, Index y) {
    if (cell.x.samples.classes && group.y.samples.classes) return estimate_classes(group, cell);
    KsgEstimator(group, *margins[cell.layer], *margins[y]).run(partner.data(), psi, *cell.values);
  });
}

// Each layer takes the first route that suits it: classes, a table, a sparse column, or the trees.
void estimate_ksg(const Group& group) {
  const Problem& problem = group.problem;
  std::vector<char> done(problem.n_layers);
  const auto all_done = [&] { return std::count(done.begin(), done.end(), false) == 0; };
  if (problem.y.classes && !problem.sparse) {
    group.for_each_layer([&](Index layer) {
      if (!problem.layers[layer].classes) return;
      group.with_cell(layer, [&](const ResultCell& cell) { estimate_classes(group, cell); });
      done[layer] = true;
    });
  }
  if (!all_done()) estimate_tables(group, done);
  if (all_done()) return;
  const Margin y(group.context, {group.context, group.y});
  const DigammaTable psi(group.n());
  std::optional<Levels> levels;
  if (problem.sparse && y.points.width == 1) levels.emplace(y.sorted(), group.n());
  group.for_each_layer([&](Index layer) {
    if (done[layer]) return;
    if (levels && SparseColumn::is_worthwhile(group, *levels, layer)) {
      return estimate_sparse(group, y, psi, *levels, layer);
    }
    group.with_cell(layer, [&](const ResultCell& cell) { estimate_cell(group, y, psi, cell); });
  });
}

}  // namespace ib::mi
