// Nearest-neighbour estimates in few columns without ties, in the maximum norm: KSG's algorithm 1
// between numbers, its form for class labels (Ross 2014), and Kozachenko and Leonenko's entropy.
// Given z, every search includes z's columns, and the rows that are near in z alone take the place
// of all n (Frenzel and Pompe 2007).
#include <cmath>

#include "information/cpu/auto/candidates.hpp"

namespace ib::mi::automatic {
namespace {

Points points_of(const OrderedColumns& a, const OrderedColumns& b = {},
                 const OrderedColumns& c = {}) {
  Points points{Index(a[0].values.size()), 0, {}, {}};
  for (const OrderedColumns* columns : {&a, &b, &c}) {
    for (const OrderedColumn& column : *columns) {
      points.values[points.width] = column.values.data();
      points.orders[points.width++] = column.order.data();
    }
  }
  return points;
}

// A number for each scale and each of n points.
template <class T>
struct ByScale {
  runtime::Buffer<T> memory;
  Matrix<T> at;

  explicit ByScale(Index n) : memory(kScales * n), at{memory.data(), n} {}
};

ByScale<float> radii_of(Context& context, const Points& points) {
  ByScale<float> radii(points.n);
  IB_DISPATCH(neighbour_radii)(context, points, radii.at);
  return radii;
}

ByScale<Row> counts_of(Context& context, const Points& points, const ByScale<float>& radii) {
  ByScale<Row> counts(points.n);
  IB_DISPATCH(count_closer)(context, points, {radii.at.data, radii.at.stride}, counts.at);
  return counts;
}

// The columns of each part of the rows. A part's rows keep their order.
std::vector<OrderedColumns> split(const OrderedColumns& columns, const std::vector<Row>& part_of,
                                  Index n_parts) {
  std::vector<Row> sizes(n_parts), place(part_of.size());
  for (std::size_t row = 0; row < part_of.size(); ++row) place[row] = sizes[part_of[row]]++;
  std::vector<OrderedColumns> parts(n_parts, OrderedColumns(columns.size()));
  for (std::size_t c = 0; c < columns.size(); ++c) {
    for (Index part = 0; part < n_parts; ++part) {
      parts[part][c].values.resize(sizes[part]);
      parts[part][c].order.reserve(sizes[part]);
    }
    for (const Row row : columns[c].order) {
      OrderedColumn& to = parts[part_of[row]][c];
      to.values[place[row]] = columns[c].values[row];
      to.order.push_back(place[row]);
    }
  }
  return parts;
}

// Given classes, a row with too few others in its own has a radius that reaches into the next one.
// Such a row adds nothing to an estimate.
bool stays_in_class(float radius) { return radius < kClassDistance / 2; }

// Adds `weight` times KSG's estimate at each scale. z may have no columns.
void add_ksg(const Sample& sample, const OrderedColumns& a, const OrderedColumns& b,
             const OrderedColumns& z, double weight, double* values) {
  const DigammaTable& psi = sample.tables.psi;
  const Points joint = points_of(a, b, z);
  const Index n = joint.n;
  const ByScale<float> radii = radii_of(sample.context, joint);
  const ByScale<Row> in_a = counts_of(sample.context, points_of(a, z), radii);
  const ByScale<Row> in_b = counts_of(sample.context, points_of(b, z), radii);
  const ByScale<Row> in_z =
      z.empty() ? ByScale<Row>(0) : counts_of(sample.context, points_of(z), radii);
  const auto psi_of = [&](Row count) { return psi(greater(count, Row(1))); };
  for (int scale = 0; scale < kScales; ++scale) {
    const double of_k = psi(lesser<Index>(kNeighbours[scale], n - 1));
    double sum = 0;
    for (Index i = 0; i < n; ++i) {
      if (!stays_in_class(radii.at[scale][i])) continue;
      const double of_z = z.empty() ? psi(n) : psi_of(in_z.at[scale][i]);
      sum += of_k + of_z - psi_of(in_a.at[scale][i]) - psi_of(in_b.at[scale][i]);
    }
    values[scale] += weight * sum / n;
  }
}

// Numbers that were found class by class, in the order of the rows.
template <class T>
ByScale<T> by_row(const std::vector<ByScale<T>>& by_class, const Labels& labels) {
  const Index n = Index(labels.codes.size());
  ByScale<T> out(n);
  std::vector<Row> seen(labels.count());
  for (Index row = 0; row < n; ++row) {
    const Row label = labels.codes[row], place = seen[label]++;
    for (int scale = 0; scale < kScales; ++scale) {
      out.at[scale][row] = by_class[label].at[scale][place];
    }
  }
  return out;
}

}  // namespace

void offer_neighbours(Sample& sample, Candidate candidate, Scales scales, const Predictor& x,
                      const OrderedColumns& a, const OrderedColumns& b, Choice& choice,
                      Index n_parts) {
  const Index n = sample.n();
  const Index width = Index(a.size() + b.size());
  if (!sample.can_search(width)) return;
  const Index all_blocks =
      round_up(ceil_div(n, most_block_rows(width + sample.given_width)), n_parts);
  const Index n_blocks = lesser(all_blocks, kMostBlocks), block_rows = n / all_blocks;
  double values[kScales] = {};
  if (n_blocks == 1) {
    add_ksg(sample, a, b, sample.given, 1, values);
  } else {
    // The rows that are left over go to one more part.
    std::vector<Row> block_of(n);
    for (Index row = 0; row < n; ++row) block_of[row] = Row(lesser(row / block_rows, n_blocks));
    const auto a_blocks = split(a, block_of, n_blocks + 1),
               b_blocks = split(b, block_of, n_blocks + 1),
               z_blocks = split(sample.given, block_of, n_blocks + 1);
    for (Index block = 0; block < n_blocks; ++block) {
      add_ksg(sample, a_blocks[block], b_blocks[block], z_blocks[block], 1.0 / n_blocks, values);
    }
  }
  for (int scale = 0; scale < kScales; ++scale) {
    if (!is_wanted(scales, scale, x)) continue;
    choice.offer(ksg_estimate(candidate, values[scale], kNeighbours[scale], block_rows, n_blocks));
  }
}

void offer_neighbours(Sample& sample, Candidate candidate, const Predictor& x,
                      const OrderedColumns& a, const Labels& labels, Choice& choice) {
  const Index n = sample.n();
  const OrderedColumns& z = sample.given;
  // This search is not cut into blocks, so in many columns it needs few rows.
  const Index width = Index(a.size()) + sample.given_width;
  if (!sample.can_search(Index(a.size()))) return;
  if (width > kMostRankedClassColumns && n > most_block_rows(width)) return;

  // A row's radius comes from its own class, and the count from all the rows.
  const auto a_classes = split(a, labels.codes, labels.count());
  const auto z_classes = split(z, labels.codes, labels.count());
  std::vector<ByScale<float>> class_radii;
  std::vector<ByScale<Row>> class_counts;
  for (Index label = 0; label < labels.count(); ++label) {
    class_radii.push_back(radii_of(sample.context, points_of(a_classes[label], z_classes[label])));
    if (z.empty()) continue;
    class_counts.push_back(
        counts_of(sample.context, points_of(z_classes[label]), class_radii.back()));
  }
  const ByScale<float> radii = by_row(class_radii, labels);
  const ByScale<Row> counts = counts_of(sample.context, points_of(a, z), radii);
  const ByScale<Row> in_z =
      z.empty() ? ByScale<Row>(0) : counts_of(sample.context, points_of(z), radii);
  const ByScale<Row> in_class_and_z = z.empty() ? ByScale<Row>(0) : by_row(class_counts, labels);
  const DigammaTable& psi = sample.tables.psi;
  for (int scale = 0; scale < kScales; ++scale) {
    if (!is_wanted(Scales::both, scale, x)) continue;
    const Index k = kNeighbours[scale];
    double sum = 0;
    for (Index row = 0; row < n; ++row) {
      if (!stays_in_class(radii.at[scale][row])) continue;
      const Index class_size = labels.sizes[labels.codes[row]];
      sum += class_term(psi, k, class_size, counts.at[scale][row], n);
      if (z.empty() || class_size < 2) continue;
      // What z alone says about the class, at the same radius, is taken off.
      sum -= psi(n) - psi(greater(in_z.at[scale][row], Row(1)));
      sum += psi(class_size) - psi(greater(in_class_and_z.at[scale][row], Row(1)));
    }
    choice.offer({candidate, sum / n, neighbour_deviation(k, n)});
  }
}

double negentropy(Context& context, Block white) {
  const Index n = white.columns;
  const OrderedColumns columns = ordered(context, white);
  const ByScale<float> radii = radii_of(context, points_of(columns));
  double log_sides = 0;
  for (Index i = 0; i < n; ++i) {
    log_sides += std::log(2 * greater(double(radii.at[0][i]), kLeastRadius));
  }
  return negentropy_from(log_sides / n, white.rows, n);
}

}  // namespace ib::mi::automatic
