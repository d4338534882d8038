// Counts the points of a k-d tree within a radius of each point of one leaf.
#include "information/simd/kd_walk.hpp"

namespace ib::IB_ISA {

using namespace kd;

namespace {

// Up to this many candidates are measured directly, which costs less than a second filter.
constexpr int kFewCandidates = 8;

template <int Width>
struct Within {
  const Geometry<Width>& geometry;
  Index first;
  const double* radii;
  Index* counts;

  // Whether the node must be opened. One that lies wholly within the radius is counted instead.
  IB_INLINE bool needs(Index slot, Index node) const {
    const double* q = geometry.point(first + slot);
    if (!(geometry.nearest(q, node) <= radii[slot])) return false;
    const bool inside = geometry.farthest(q, node) <= radii[slot];
    counts[slot] += inside ? geometry.tree.nodes[node].count : 0;
    return !inside;
  }

  IB_INLINE void visit_leaf(Index slot, const KdNode& leaf, Mask mask) const {
    const double *q = geometry.point(first + slot), radius = radii[slot];
    geometry.template filter</*Surely=*/false>(mask, leaf, q, radius);
    Index count = 0;
    if (mask.count() > kFewCandidates) {
      Mask sure = mask;
      geometry.template filter</*Surely=*/true>(sure, leaf, q, radius);
      count = sure.count();
      mask.remove(sure);
    }
    mask.take(kLeafRows, [&](Index other) {
      count += geometry.distance(q, geometry.point(leaf.first + other)) <= radius;
    });
    counts[slot] += count;
  }
};

template <int Width>
void count_within_as(const KdView& tree, Index node, const double* radii, Index* counts,
                     runtime::Context& context) {
  const Geometry<Width> geometry{tree};
  const KdNode& leaf = tree.nodes[node];
  Within<Width> job{geometry, leaf.first, radii, counts};
  Slot slots[kLeafRows], copies[kLeafRows];
  Index n_slots = 0, n_copies = 0;
  for (Index slot = 0; slot < leaf.count; ++slot) {
    if (radii[slot] < 0) continue;
    counts[slot] = 0;
    const bool copy =
        slot > 0 && radii[slot] == radii[slot - 1] && geometry.repeats_previous(leaf.first + slot);
    (copy ? copies[n_copies++] : slots[n_slots++]) = Slot(slot);
  }
  if (n_slots == 0) return;
  Walk<Width, decltype(job)>{geometry, job, node, context}.descend(0, slots, n_slots);
  for (Index i = 0; i < n_copies; ++i) counts[copies[i]] = counts[copies[i] - 1];
}

}  // namespace

void count_within(const KdView& tree, Index node, const double* radii, Index* counts,
                  runtime::Context& context) {
  (tree.width == 2   ? count_within_as<2>
   : tree.width == 3 ? count_within_as<3>
   : tree.width == 4 ? count_within_as<4>
                     : count_within_as<0>)(tree, node, radii, counts, context);
}

}  // namespace ib::IB_ISA
