// The points within a radius of each point.
#include "information/simd/kd_walk.hpp"

namespace ib::IB_ISA {

using namespace boxes;

namespace {

template <int Width>
struct Within {
  const Space<Width>& space;
  Index first;
  const double* radii;
  Index* counts;

  // Counts a node that lies wholly inside.
  IB_INLINE bool needs(Index slot, Index node) const {
    const double* q = space.point(first + slot);
    if (!(space.nearest(q, node) <= radii[slot])) return false;
    const bool inside = space.farthest(q, node) <= radii[slot];
    counts[slot] += inside ? space.tree.nodes[node].count : 0;
    return !inside;
  }

  IB_INLINE void meet(Index slot, const BoxNode& leaf, Mask mask) const {
    const double *q = space.point(first + slot), radius = radii[slot];
    space.template filter<false>(mask, leaf, q, radius);
    Index count = 0;
    if (mask.count() > 8) {
      Mask sure = mask;
      space.template filter<true>(sure, leaf, q, radius);
      count = sure.count();
      mask.remove(sure);
    }
    mask.take(kLeafRows, [&](Index other) {
      count += space.distance(q, space.point(leaf.first + other)) <= radius;
    });
    counts[slot] += count;
  }
};

template <int Width>
void count_within_as(const BoxView& tree, Index node, const double* radii, Index* counts,
                     runtime::Context& context) {
  const Space<Width> space{tree};
  const BoxNode& leaf = tree.nodes[node];
  Within<Width> job{space, leaf.first, radii, counts};
  Slot slots[kLeafRows], copies[kLeafRows];
  Index n_slots = 0, n_copies = 0;
  for (Index slot = 0; slot < leaf.count; ++slot) {
    if (radii[slot] < 0) continue;
    counts[slot] = 0;
    const bool copy =
        slot > 0 && radii[slot] == radii[slot - 1] && space.repeats_previous(leaf.first + slot);
    (copy ? copies[n_copies++] : slots[n_slots++]) = Slot(slot);
  }
  if (n_slots == 0) return;
  Walk<Width, decltype(job)>{space, job, node, context}.descend(0, slots, n_slots);
  for (Index i = 0; i < n_copies; ++i) counts[copies[i]] = counts[copies[i] - 1];
}

}  // namespace

void count_within(const BoxView& tree, Index node, const double* radii, Index* counts,
                  runtime::Context& context) {
  (tree.width == 2   ? count_within_as<2>
   : tree.width == 3 ? count_within_as<3>
   : tree.width == 4 ? count_within_as<4>
                     : count_within_as<0>)(tree, node, radii, counts, context);
}

}  // namespace ib::IB_ISA
