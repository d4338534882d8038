// Finds the nearest points of a k-d tree to each point of one leaf. A point searches its own leaf
// first, and the distance found there prunes the rest of the tree.
#include "common/cpu/buffer.hpp"
#include "common/cpu/sort.hpp"
#include "information/simd/kd_walk.hpp"

namespace ib::IB_ISA {

using namespace kd;

namespace {

constexpr Index kExtraCandidates = 8;  // beyond the number wanted, between one filter and the next
constexpr int kDefaultNearest = 4;     // the point itself, and the default k
constexpr int kMostInRegisters = 12;

// Where the answers go: `size` distances and positions for each point.
struct Answers {
  Index size;
  double* distances;
  Index* positions;

  Answers from(Index slot) const {
    return {size, distances + slot * size, positions ? positions + slot * size : nullptr};
  }
};

// The best so far for each of kSlots points, kept in order: up to `Size` of them, in registers and
// without their positions, or any number if that is 0.
template <int Size>
struct SortedBest {
  static constexpr Index kSlots = kLeafRows;
  const Answers out;

  IB_INLINE Index size() const { return Size == kDefaultNearest ? Size : out.size; }
  IB_INLINE void begin(Index slot) {
    for (Index i = 0; i < size(); ++i) out.distances[slot * size() + i] = kInfinity;
  }
  // No farther point can be among the nearest.
  IB_INLINE double bound(Index slot) const { return out.distances[(slot + 1) * size() - 1]; }

  // Takes a batch of the leaf that starts at `first` out of `mask`. True if any are left.
  template <class Distance>
  IB_INLINE bool offer(Index slot, Mask& mask, Index first, const Distance& distance) {
    double* best = out.distances + slot * size();
    if constexpr (Size > 0) {
      double held[Size];
      // Spare places come first, and hold what no distance can displace.
      const Index spare = Size - size();
      for (int i = 0; i < Size; ++i) held[i] = i < spare ? 0 : best[i - spare];
      const bool more = mask.take(kExtraCandidates + size(), [&](Index other) {
        const double d = distance(first + other);
#pragma GCC unroll 16
        for (int i = Size - 1; i > 0; --i) held[i] = lesser(held[i], greater(held[i - 1], d));
        held[0] = lesser(held[0], d);
      });
      for (int i = 0; i < Size; ++i) {
        if (i >= spare) best[i - spare] = held[i];
      }
      return more;
    } else {
      Index* where = out.from(slot).positions;
      return mask.take(kExtraCandidates + size(), [&](Index other) {
        const double d = distance(first + other);
        Index i = size() - 1;
        if (!(d < best[i])) return;
        for (; i > 0 && d < best[i - 1]; --i) {
          best[i] = best[i - 1];
          if (where) where[i] = where[i - 1];
        }
        best[i] = d;
        if (where) where[i] = first + other;
      });
    }
  }

  // The lists are the answers already.
  void finish(const Slot*, Index) {}
};

// The same for many neighbours, which would take k² steps to keep in order. Candidates are
// appended, and now and then a selection drops the farthest.
struct UnsortedBest {
  static constexpr Index kSlots = 64, kFewest = 16;
  const Answers out;
  runtime::Buffer<Ranked> items{kSlots * room()};
  Index held[kSlots] = {};
  double bounds[kSlots] = {};

  Index size() const { return out.size; }
  Index room() const { return 3 * size(); }
  void begin(Index slot) { bounds[slot] = kInfinity; }
  double bound(Index slot) const { return bounds[slot]; }

  template <class Distance>
  IB_INLINE bool offer(Index slot, Mask& mask, Index first, const Distance& distance) {
    Ranked* candidates = &items[slot * room()];
    const double limit = bounds[slot];
    Index n = held[slot];
    const bool more = mask.take(room() - n, [&](Index other) {
      const double d = distance(first + other);
      candidates[n] = {d, first + other};
      n += d < limit;
    });
    if (n >= (limit == kInfinity ? size() : size() + size() / 2)) {
      select_ranked(candidates, n, size() - 1);
      bounds[slot] = candidates[size() - 1].value;
      n = size();
    }
    held[slot] = n;
    return more;
  }

  void finish(const Slot* slots, Index n_slots) {
    for (Index i = 0; i < n_slots; ++i) write(slots[i]);
  }

  void write(Index slot) {
    Ranked* candidates = &items[slot * room()];
    if (held[slot] > size()) select_ranked(candidates, held[slot], size() - 1);
    for (Index i = held[slot]; i < size(); ++i) candidates[i] = {kInfinity, 0};
    for (Index last = size() - 1; last >= size() - 3; --last) {
      Index farthest = last;
      for (Index i = 0; i < last; ++i) {
        if (candidates[i].value > candidates[farthest].value) farthest = i;
      }
      const Ranked item = candidates[farthest];
      candidates[farthest] = candidates[last];
      candidates[last] = item;
    }
    const Answers own = out.from(slot);
    for (Index i = 0; i < size(); ++i) own.distances[i] = candidates[i].value;
    for (Index i = 0; own.positions && i < size(); ++i) own.positions[i] = candidates[i].row;
  }
};

template <int Width, class Best>
struct Nearest {
  const Geometry<Width>& geometry;
  Index first;
  Best& best;

  IB_INLINE bool needs(Index slot, Index node) const {
    return geometry.nearest(geometry.point(first + slot), node) < best.bound(slot);
  }

  // Filters again whenever a batch of candidates has brought the bound down.
  IB_INLINE void visit_leaf(Index slot, const KdNode& leaf, Mask mask) const {
    const double* q = geometry.point(first + slot);
    const auto distance = [&](Index position) {
      return geometry.distance(q, geometry.point(position));
    };
    double filtered = kInfinity;
    do {
      if (best.bound(slot) < filtered) {
        filtered = best.bound(slot);
        if (filtered == 0) return;
        geometry.template filter</*Surely=*/false>(mask, leaf, q, filtered);
      }
    } while (best.offer(slot, mask, leaf.first, distance));
  }

  // Returns a guess at the next point's radius. This point has no bound yet, so the search starts
  // in a cube of radius `guess`, grown or shrunk until it holds a handful of points.
  IB_INLINE double search_own_leaf(Index slot, const KdNode& leaf, const Mask& all,
                                   double guess) const {
    const double* q = geometry.point(first + slot);
    const double growth = 1 + 1.5 / double(lesser(geometry.width(), Index(8)) + 1);
    Mask near = all, rest = all;
    double radius = guess;
    constexpr int kAttempts = 6;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      near = all;
      geometry.template filter</*Surely=*/false>(near, leaf, q, radius);
      const Index count = near.count();
      const bool suits = count >= best.size() && (attempt > 0 || count <= 6 * best.size());
      if (suits || attempt == kAttempts - 1) break;
      radius = count < best.size() ? radius * growth : radius / growth;
    }
    rest.remove(near);
    visit_leaf(slot, leaf, near);
    if (best.bound(slot) > radius) visit_leaf(slot, leaf, rest);
    const double found = best.bound(slot) * (growth + 1) / 2;
    if (found == 0 || found == kInfinity) return guess;
    return guess == kInfinity ? found : 0.75 * guess + 0.25 * lesser(found, 2 * guess);
  }
};

template <int Width, class Best>
void find_nearest_as(const KdView& tree, Index node, Answers out, runtime::Context& context) {
  const Geometry<Width> geometry{tree};
  const KdNode& leaf = tree.nodes[node];
  const Mask all = Mask::first(leaf.count);
  Slot copies[kLeafRows];
  Index n_copies = 0;
  double guess = kInfinity;
  for (Index start = 0; start < leaf.count; start += Best::kSlots) {
    Best best{out.from(start)};
    Nearest<Width, Best> job{geometry, leaf.first + start, best};
    Slot slots[Best::kSlots];
    Index n_slots = 0;
    for (Index slot = 0; slot < lesser(Best::kSlots, leaf.count - start); ++slot) {
      if (tree.width > kCoordinatesPerCheck) context.check();
      if (start + slot > 0 && geometry.repeats_previous(job.first + slot)) {
        copies[n_copies++] = Slot(start + slot);
        continue;
      }
      slots[n_slots++] = Slot(slot);
      best.begin(slot);
      guess = job.search_own_leaf(slot, leaf, all, guess);
    }
    Walk<Width, decltype(job)>{geometry, job, node, context}.outward(slots, n_slots);
    best.finish(slots, n_slots);
  }
  for (Index i = 0; i < n_copies; ++i) {
    const Answers copy = out.from(copies[i]);
    for (Index j = 0; j < out.size; ++j) copy.distances[j] = copy.distances[j - out.size];
    for (Index j = 0; copy.positions && j < out.size; ++j)
      copy.positions[j] = copy.positions[j - out.size];
  }
}

template <int Width>
auto nearest_finder(const Answers& out) {
  if (out.size >= UnsortedBest::kFewest) return find_nearest_as<Width, UnsortedBest>;
  if (out.positions || out.size > kMostInRegisters) return find_nearest_as<Width, SortedBest<0>>;
  if (out.size == kDefaultNearest) return find_nearest_as<Width, SortedBest<kDefaultNearest>>;
  return find_nearest_as<Width, SortedBest<kMostInRegisters>>;
}

}  // namespace

void find_nearest(const KdView& tree, Index node, Index n_nearest, double* distances,
                  Index* positions, runtime::Context& context) {
  const Answers out{n_nearest, distances, positions};
  (tree.width == 2   ? nearest_finder<2>(out)
   : tree.width == 3 ? nearest_finder<3>(out)
   : tree.width == 4 ? nearest_finder<4>(out)
                     : nearest_finder<0>(out))(tree, node, out, context);
}

}  // namespace ib::IB_ISA
