// The nearest points to each point.
#include "information/simd/kd_walk.hpp"
#include "common/cpu/sort.hpp"
#include "common/cpu/buffer.hpp"

namespace ib::IB_ISA {

using namespace boxes;

namespace {

// Where the answers go: `size` of each a point.
struct Answers {
  Index size;
  double* distances;
  Index* positions;

  Answers from(Index slot) const {
    return {size, distances + slot * size, positions ? positions + slot * size : nullptr};
  }
};

// The best so far for each of kSlots points, kept in order: `Size` of them, without their
// positions, or any number if that is 0.
template <int Size>
struct Lists {
  static constexpr Index kSlots = kLeafRows;
  const Answers out;

  IB_INLINE Index size() const { return Size ? Size : out.size; }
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
      for (int i = 0; i < Size; ++i) held[i] = best[i];
      const bool more = mask.take(8 + size(), [&](Index other) {
        const double d = distance(first + other);
        for (int i = Size - 1; i > 0; --i) held[i] = lesser(held[i], greater(held[i - 1], d));
        held[0] = lesser(held[0], d);
      });
      for (int i = 0; i < Size; ++i) best[i] = held[i];
      return more;
    } else {
      Index* where = out.from(slot).positions;
      return mask.take(8 + size(), [&](Index other) {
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

// The same for many neighbours, which would take k² steps to keep in order. Candidates pile up, and
// now and then a selection drops the farthest.
struct Piles {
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
    Ranked* pile = &items[slot * room()];
    const double limit = bounds[slot];
    Index n = held[slot];
    const bool more = mask.take(room() - n, [&](Index other) {
      const double d = distance(first + other);
      pile[n] = {d, first + other};
      n += d < limit;
    });
    if (n >= (limit == kInfinity ? size() : size() + size() / 2)) {
      select_ranked(pile, n, size() - 1);
      bounds[slot] = pile[size() - 1].value;
      n = size();
    }
    held[slot] = n;
    return more;
  }

  void finish(const Slot* slots, Index n_slots) {
    for (Index i = 0; i < n_slots; ++i) write(slots[i]);
  }

  void write(Index slot) {
    Ranked* pile = &items[slot * room()];
    if (held[slot] > size()) select_ranked(pile, held[slot], size() - 1);
    for (Index i = held[slot]; i < size(); ++i) pile[i] = {kInfinity, 0};
    for (Index last = size() - 1; last >= size() - 3; --last) {
      Index farthest = last;
      for (Index i = 0; i < last; ++i) {
        if (pile[i].value > pile[farthest].value) farthest = i;
      }
      const Ranked item = pile[farthest];
      pile[farthest] = pile[last];
      pile[last] = item;
    }
    const Answers own = out.from(slot);
    for (Index i = 0; i < size(); ++i) own.distances[i] = pile[i].value;
    for (Index i = 0; own.positions && i < size(); ++i) own.positions[i] = pile[i].row;
  }
};

template <int Width, class Best>
struct Nearest {
  const Space<Width>& space;
  Index first;
  Best& best;

  IB_INLINE bool needs(Index slot, Index node) const {
    return space.nearest(space.point(first + slot), node) < best.bound(slot);
  }

  // Filters again whenever a batch of candidates has brought the bound down.
  IB_INLINE void meet(Index slot, const BoxNode& leaf, Mask mask) const {
    const double* q = space.point(first + slot);
    const auto distance = [&](Index position) { return space.distance(q, space.point(position)); };
    double filtered = kInfinity;
    do {
      if (best.bound(slot) < filtered) {
        filtered = best.bound(slot);
        if (filtered == 0) return;
        space.template filter<false>(mask, leaf, q, filtered);
      }
    } while (best.offer(slot, mask, leaf.first, distance));
  }

  // A point's own leaf, where it has no bound yet: start with a cube that holds a handful of
  // points, found from a guess at its size. Returns the next guess.
  IB_INLINE double settle(Index slot, const BoxNode& leaf, const Mask& all, double guess) const {
    const double* q = space.point(first + slot);
    const double growth = 1 + 1.5 / double(lesser(space.width(), Index(8)) + 1);
    Mask near = all, rest = all;
    double radius = guess;
    for (int attempt = 0; attempt < 6; ++attempt) {
      near = all;
      space.template filter<false>(near, leaf, q, radius);
      const Index count = near.count();
      if (attempt == 5 || (count >= best.size() && (attempt > 0 || count <= 6 * best.size())))
        break;
      radius = count < best.size() ? radius * growth : radius / growth;
    }
    rest.remove(near);
    meet(slot, leaf, near);
    if (best.bound(slot) > radius) meet(slot, leaf, rest);
    const double found = best.bound(slot) * (growth + 1) / 2;
    return found == 0 || found == kInfinity ? guess
           : guess == kInfinity             ? found
                                            : 0.75 * guess + 0.25 * lesser(found, 2 * guess);
  }
};

template <int Width, class Best>
void find_nearest_as(const BoxView& tree, Index node, Answers out, runtime::Context& context) {
  const Space<Width> space{tree};
  const BoxNode& leaf = tree.nodes[node];
  const Mask all = Mask::first(leaf.count);
  Slot copies[kLeafRows];
  Index n_copies = 0;
  double guess = kInfinity;
  for (Index start = 0; start < leaf.count; start += Best::kSlots) {
    Best best{out.from(start)};
    Nearest<Width, Best> job{space, leaf.first + start, best};
    Slot slots[Best::kSlots];
    Index n_slots = 0;
    for (Index slot = 0; slot < lesser(Best::kSlots, leaf.count - start); ++slot) {
      if (tree.width > 1024) context.check();
      if (start + slot > 0 && space.repeats_previous(job.first + slot)) {
        copies[n_copies++] = Slot(start + slot);
        continue;
      }
      slots[n_slots++] = Slot(slot);
      best.begin(slot);
      guess = job.settle(slot, leaf, all, guess);
    }
    Walk<Width, decltype(job)>{space, job, node, context}.outward(slots, n_slots);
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
  return out.size == 4 && !out.positions ? find_nearest_as<Width, Lists<4>>
         : out.size < Piles::kFewest     ? find_nearest_as<Width, Lists<0>>
                                         : find_nearest_as<Width, Piles>;
}

}  // namespace

void find_nearest(const BoxView& tree, Index node, Index n_nearest, double* distances,
                  Index* positions, runtime::Context& context) {
  const Answers out{n_nearest, distances, positions};
  (tree.width == 2   ? nearest_finder<2>(out)
   : tree.width == 3 ? nearest_finder<3>(out)
   : tree.width == 4 ? nearest_finder<4>(out)
                     : nearest_finder<0>(out))(tree, node, out, context);
}

}  // namespace ib::IB_ISA
