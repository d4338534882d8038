// KSG's algorithm 1 given z (Frenzel and Pompe 2007): the radius comes from (x, y, z), and the rows
// within it are counted in (x, z), in (y, z) and in z. Ties follow information/ksg.hpp.
//
// A group indexes z once for all its layers, and a layer indexes (x, z) once for all its draws.
#include "information/ksg.hpp"

#include "information/cpu/group.hpp"
#include "information/cpu/ksg/margin.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;
using runtime::Context;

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
      // A radius never reaches into another class.
      const double radius = lesser(counting_radius(nearest[k], margin), kClassGap / 2);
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
      const auto joint = joint_neighbours(context, {xz.points, &y, partner.data()}, k);
      const auto in_xz = counted(context, xz, joint), in_z = counted(context, z, joint);
      const auto in_yz = counted(context, Margin(context, {z.points, y, partner.data()}), joint);
      double sum = 0;
      Index n_saturated = 0;
      for (Index row = 0; row < n; ++row) {
        const Counts counts{joint[row].count, in_xz[row].count, in_yz[row].count};
        sum += psi(in_z[row].count) + ksg_term(psi, counts);
        // Where z alone already picks out the neighbours, the term is zero and not at a ceiling.
        n_saturated += is_saturated(counts, k) && in_z[row].count > 2 * counts.joint;
      }
      cell.values[draw * cell.step] = sum / n;
      if (draw == 0) cell.status = ksg_status(n_saturated, n);
    });
  });
}

}  // namespace ib::mi
