// KSG's algorithm 1 given z (Frenzel and Pompe 2007): the radius comes from (x, y, z), and the rows
// within it are counted in (x, z), in (y, z) and in z. Ties follow information/ksg.hpp.
//
// A group indexes z once for all its layers, and a layer indexes (x, z) once for all its draws.
#include "information/ksg.hpp"

#include "information/cpu/conditional/all_pairs.hpp"
#include "information/cpu/group.hpp"
#include "information/cpu/ksg/margin.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;
using runtime::Context;

// Whether comparing all pairs is faster than the trees, as timed at 2,000 rows in 3 and 5 columns.
bool pairs_are_faster(Index n, Index k) { return k >= 12 && n <= 170 * k; }

// For each row, its counting radius among all the columns, and the rows within that.
std::vector<RadiusQuery> joint_neighbours(Context& context, const PointSource& source, Index k) {
  const double margin = greater(source.x.margin, source.y->margin);
  const KdTree tree(context, source);
  std::vector<RadiusQuery> found(source.x.n);
  const Index size = k + 1;  // the row itself is the nearest
  tree.for_each_leaf(context, [&](Index node, const KdNode& leaf) {
    Buffer<double> distances(leaf.count * size);
    IB_DISPATCH(find_nearest)(tree.view(), node, size, distances.data(), nullptr, context);
    double recount[kLeafRows];  // the radius if it may hold more rows than were found, or -1
    Index counts[kLeafRows];
    for (Index i = 0; i < leaf.count; ++i) {
      const double* nearest = &distances[i * size];
      const double radius = radius_within_class(nearest[k], margin);
      found[tree.row(leaf.first + i)].radius = radius;
      counts[i] = std::count_if(nearest, nearest + size, [&](double d) { return d <= radius; });
      recount[i] = counts[i] > k ? radius : -1;
    }
    IB_DISPATCH(count_within)(tree.view(), node, recount, counts, context);
    for (Index i = 0; i < leaf.count; ++i) found[tree.row(leaf.first + i)].count = counts[i];
  });
  return found;
}

std::vector<RadiusQuery> counted(Context& context, const Margin& margin,
                                 std::vector<RadiusQuery> queries) {
  margin.count(context, queries.data());
  return queries;
}

// Row i of x and z goes with row partner[i] of y.
std::vector<ConditionalCounts> counts_by_trees(Context& context, const Margin& xz,
                                               const Standardised& y, const Margin& z,
                                               const Index* partner, Index k) {
  const auto joint = joint_neighbours(context, {xz.points, &y, partner}, k);
  const auto in_xz = counted(context, xz, joint), in_z = counted(context, z, joint);
  const auto in_yz = counted(context, Margin(context, {z.points, y, partner}), joint);
  std::vector<ConditionalCounts> counts(y.n);
  for (Index row = 0; row < y.n; ++row) {
    counts[row] = {{joint[row].count, in_xz[row].count, in_yz[row].count}, in_z[row].count};
  }
  return counts;
}

// The same counts, in another order.
std::vector<ConditionalCounts> counts_by_pairs(Context& context, const Standardised& xz,
                                               const Standardised& y, Index z_width,
                                               const Index* partner, Index k) {
  const Standardised all(xz, y, partner);  // z's columns come first, and then x's
  const Index n = all.n, stride = round_up(n, ConditionalPoints::kPadding);
  std::vector<double> columns(all.width * stride, kInfinity);
  Buffer<Ranked> sorted(n);
  for (Index row = 0; row < n; ++row) sorted[row] = {all[row][0], row};
  sort_ranked(context, sorted.data(), n, 0);
  for (Index i = 0; i < n; ++i) {
    for (Index c = 0; c < all.width; ++c) columns[c * stride + i] = all[sorted[i].row][c];
  }
  const auto part = [&](Index first, Index last) {
    return PointColumns{{&columns[first * stride], stride}, last - first};
  };
  const ConditionalPoints points{part(z_width, xz.width), part(xz.width, all.width),
                                 part(0, z_width), n, all.margin};
  std::vector<ConditionalCounts> counts(n);
  RowChunks(n, /*fewest_rows=*/256).run(context, [&](Index, Index first, Index last) {
    IB_DISPATCH(count_all_pairs)(points, k, {first, last}, counts.data());
  });
  return counts;
}

}  // namespace

void estimate_ksg(const Group& group, const Columns& z_columns) {
  Context& context = group.context;
  const Index n = group.n(), k = group.options.k;
  const DigammaTable psi(n);
  const Standardised y(context, group.y);
  const Margin z(context, {context, z_columns});
  group.for_each_cell([&](const ResultCell& cell) {
    const Margin xz(context, {z.points, Standardised(context, cell.x), /*partner=*/nullptr});
    runtime::parallel_for(context, group.n_draws(), [&](Index draw, int) {
      Buffer<Index> partner(n);
      group.pair(partner.data(), draw);
      const auto counts =
          pairs_are_faster(n, k)
              ? counts_by_pairs(context, xz.points, y, z.points.width, partner.data(), k)
              : counts_by_trees(context, xz, y, z, partner.data(), k);
      double sum = 0;
      Index n_saturated = 0;
      for (const auto& [with_z, in_z] : counts) {
        sum += psi(in_z) + ksg_term(psi, with_z);
        // Where z alone already picks out the neighbours, the term is zero and not at a ceiling.
        n_saturated += is_saturated(with_z, k) && in_z > 2 * with_z.joint;
      }
      cell.values[draw * cell.step] = sum / n;
      if (draw == 0) cell.status = ksg_status(n_saturated, n);
    });
  });
}

}  // namespace ib::mi
