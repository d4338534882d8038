#include "cpu/box_search.hpp"

#include "runtime/buffer.hpp"
#include "simd/vector.hpp"

namespace ib::IB_ISA {
namespace {

using namespace mi;
using V = Vector<double>;
using Bits = Vector<std::uint64_t>;
using Slot = std::uint16_t;  // a point's place in its leaf

constexpr int kWide = kLanes<double>, kWords = kLeafRows / 64, kParts = kWords / kWide;
// A distance is rounded, so the cube that the bitmaps test is a little wider or narrower.
constexpr double kWider = 1 + 0x1p-50, kNarrower = 1 - 0x1p-50;

// Each lane's bin, once truncated: 0 below the grid and `last_bin` above it. It never falls as
// `value` rises, which is all that the search relies on.
template <class W>
IB_INLINE W place_in_grid(W value, W start, W bins_a_unit, W last_bin) {
  return lesser(greater((value - start) * bins_a_unit, last_bin - last_bin), last_bin);
}

IB_INLINE V magnitude(V v) { return bit_cast<V>(bit_cast<Bits>(v) & (~0ULL >> 1)); }

template <class W>
IB_INLINE auto larger_half(W v) {
  if constexpr (sizeof(W) == 32) {
    return greater(__builtin_shufflevector(v, v, 0, 1), __builtin_shufflevector(v, v, 2, 3));
  } else {
    return greater(__builtin_shufflevector(v, v, 0, 1, 2, 3),
                   __builtin_shufflevector(v, v, 4, 5, 6, 7));
  }
}

template <class W>
IB_INLINE double largest_lane(W v) {
  if constexpr (sizeof(W) == 16) {
    return greater(v[0], v[1]);
  } else {
    return largest_lane(larger_half(v));
  }
}

union Mask {
  Bits parts[kParts];
  std::uint64_t words[kWords];

  static IB_INLINE Mask first(Index count) {
    Mask mask;
    for (Index w = 0; w < kWords; ++w) {
      const Index bits = count - 64 * w;
      mask.words[w] = bits >= 64 ? ~0ULL : bits <= 0 ? 0 : (1ULL << bits) - 1;
    }
    return mask;
  }
  IB_INLINE void keep_between(const RowSet& below, const RowSet& up_to) {
    for (int p = 0; p < kParts; ++p) {
      parts[p] &= load(up_to.words + p * kWide) & ~load(below.words + p * kWide);
    }
  }
  IB_INLINE void remove(const Mask& other) {
    for (int p = 0; p < kParts; ++p) parts[p] &= ~other.parts[p];
  }
  IB_INLINE int count() const {
    int total = 0;
    for (const std::uint64_t word : words) total += __builtin_popcountll(word);
    return total;
  }
  // Calls body(slot) for up to `most` members, and takes them out. True if any are left.
  template <class Body>
  IB_INLINE bool take(Index most, const Body& body) {
    unsigned busy = 0;
    for (int w = 0; w < kWords; ++w) busy |= unsigned(words[w] != 0) << w;
    for (; busy && most > 0; --most) {
      const int w = __builtin_ctz(busy);
      const std::uint64_t word = words[w], rest = word & (word - 1);
      words[w] = rest;
      busy &= busy - (rest == 0);
      body(64 * w + __builtin_ctzll(word));
    }
    return busy != 0;
  }
};

// The geometry of a tree of `Width` dimensions, or of any number if that is 0.
template <int Width>
struct Space {
  const BoxView tree;

  IB_INLINE Index width() const { return Width ? Width : tree.width; }
  IB_INLINE Index stride() const { return Width ? Width : tree.stride; }
  IB_INLINE const double* point(Index position) const { return tree.points + position * stride(); }
  IB_INLINE const double* box(Index node) const { return tree.boxes + node * 2 * stride(); }

  // The largest of max(a - b, c - d) over the dimensions, and 0.
  IB_INLINE double reach(const double* a, const double* b, const double* c, const double* d) const {
    if constexpr (Width > 0) {
      double most = 0;
      for (int i = 0; i < Width; ++i) most = greater(most, greater(a[i] - b[i], c[i] - d[i]));
      return most;
    } else {
      V most{};
      for (Index i = 0; i < tree.width; i += kWide) {
        most = greater(most, greater(load(a + i) - load(b + i), load(c + i) - load(d + i)));
      }
      return largest_lane(most);
    }
  }
  IB_INLINE double nearest(const double* q, Index node) const {
    return reach(box(node), q, q, box(node) + stride());
  }
  IB_INLINE double farthest(const double* q, Index node) const {
    return reach(q, box(node), box(node) + stride(), q);
  }

  IB_INLINE double distance(const double* a, const double* b) const {
    if constexpr (Width > 0) {
      double most = __builtin_fabs(a[0] - b[0]);
      for (int i = 1; i < Width; ++i) most = greater(most, __builtin_fabs(a[i] - b[i]));
      return most;
    } else {
      V most = magnitude(load(a) - load(b));
      for (Index i = kWide; i < tree.width; i += kWide) {
        most = greater(most, magnitude(load(a + i) - load(b + i)));
      }
      return largest_lane(most);
    }
  }

  // Keeps in `mask` the points that may be within `radius` of q or, if Surely, that must be.
  template <bool Surely>
  IB_INLINE void filter(Mask& mask, const BoxNode& leaf, const double* q, double radius) const {
    if (!tree.sets) {
      if (Surely) mask = Mask{};
      return;
    }
    const double *start = tree.grids + leaf.leaf * 2 * stride(), *rate = start + stride();
    const RowSet* sets = tree.sets + leaf.leaf * width() * kLeafSets;
    const double r = radius * (Surely ? kNarrower : kWider);
    Mask kept = mask;
    if constexpr (Width > 0) {
      for (int i = 0; i < Width; ++i, sets += kLeafSets) {
        const auto bin = [&](double v) {
          return Index(place_in_grid(v, start[i], rate[i], tree.last_bin));
        };
        kept.keep_between(sets[bin(q[i] - r) + Surely], sets[bin(q[i] + r) + !Surely]);
      }
    } else {
      // All the bins first, so that the loads of the sets wait for nothing.
      typedef int Bins __attribute__((vector_size(kWide * sizeof(int))));
      constexpr Index kBlock = 64;
      for (Index at = 0; at < width(); at += kBlock) {
        const Index count = lesser(kBlock, width() - at);
        int low[kBlock], high[kBlock];
        for (Index i = 0; i < count; i += kWide) {
          const auto write = [&](int* to, V v) {
            const V place =
                place_in_grid(v, load(start + at + i), load(rate + at + i), splat(tree.last_bin));
            const Bins bins = __builtin_convertvector(place, Bins) * int(sizeof(RowSet));
            __builtin_memcpy(to, &bins, sizeof bins);
          };
          write(low + i, load(q + at + i) - r);
          write(high + i, load(q + at + i) + r);
        }
#pragma GCC unroll 4
        for (Index i = 0; i < count; ++i, sets += kLeafSets) {
          const auto set = [&](int bytes) {
            return reinterpret_cast<const RowSet*>(reinterpret_cast<const char*>(sets) + bytes);
          };
          kept.keep_between(set(low[i])[Surely], set(high[i])[!Surely]);
        }
      }
    }
    mask = kept;
  }
};

// Takes one leaf's points through the tree together, so that each other leaf is loaded once. A Job
// says whether a point needs a node (`needs`), and handles a point at a leaf (`meet`).
template <int Width, class Job>
struct Walk {
  const Space<Width>& space;
  Job& job;
  Index home;
  runtime::Context& context;

  void descend(Index node, const Slot* slots, Index n_slots) const {
    Slot kept[kLeafRows];
    Index n_kept = 0;
    for (Index i = 0; i < n_slots; ++i) {
      kept[n_kept] = slots[i];
      n_kept += job.needs(slots[i], node);
    }
    if (n_kept == 0) return;
    const BoxNode& here = space.tree.nodes[node];
    if (!here.left) {
      if (n_kept * space.width() > 1024) context.check();
      const Mask all = Mask::first(here.count);
      for (Index i = 0; i < n_kept; ++i) job.meet(kept[i], here, all);
      return;
    }
    const double* q = space.point(space.tree.nodes[home].first + kept[n_kept / 2]);
    const bool right_first = space.nearest(q, here.left + 1) < space.nearest(q, here.left);
    descend(here.left + right_first, kept, n_kept);
    descend(here.left + !right_first, kept, n_kept);
  }

  // Every node but the home leaf, nearest kin first.
  void outward(const Slot* slots, Index n_slots) const {
    for (Index node = home; node != 0; node = space.tree.nodes[node].parent) {
      const Index left = space.tree.nodes[space.tree.nodes[node].parent].left;
      descend(node == left ? left + 1 : left, slots, n_slots);
    }
  }
};

// `Size` nearest points, without their positions; or any number, if that is 0.
template <int Width, int Size>
struct Nearest {
  const Space<Width>& space;
  Index first, n_nearest;
  double* distances;
  Index* positions;

  IB_INLINE Index size() const { return Size ? Size : n_nearest; }
  IB_INLINE double bound(Index slot) const { return distances[(slot + 1) * size() - 1]; }
  IB_INLINE bool needs(Index slot, Index node) const {
    return space.nearest(space.point(first + slot), node) < bound(slot);
  }

  IB_INLINE bool offer(Index slot, const BoxNode& leaf, Mask& mask, Index most) const {
    const double* q = space.point(first + slot);
    double* best = distances + slot * size();
    if constexpr (Size > 0) {
      double held[Size];
      for (int i = 0; i < Size; ++i) held[i] = best[i];
      const bool more = mask.take(most, [&](Index other) {
        const double d = space.distance(q, space.point(leaf.first + other));
        for (int i = Size - 1; i > 0; --i) held[i] = lesser(held[i], greater(held[i - 1], d));
        held[0] = lesser(held[0], d);
      });
      for (int i = 0; i < Size; ++i) best[i] = held[i];
      return more;
    } else {
      Index* where = positions ? positions + slot * size() : nullptr;
      return mask.take(most, [&](Index other) {
        const double d = space.distance(q, space.point(leaf.first + other));
        Index i = size() - 1;
        if (!(d < best[i])) return;
        for (; i > 0 && d < best[i - 1]; --i) {
          best[i] = best[i - 1];
          if (where) where[i] = where[i - 1];
        }
        best[i] = d;
        if (where) where[i] = leaf.first + other;
      });
    }
  }

  // Filters again whenever a batch of candidates has brought the bound down.
  IB_INLINE void meet(Index slot, const BoxNode& leaf, Mask mask) const {
    double filtered = kInfinity;
    do {
      if (bound(slot) < filtered) {
        filtered = bound(slot);
        if (filtered == 0) return;
        space.template filter<false>(mask, leaf, space.point(first + slot), filtered);
      }
    } while (offer(slot, leaf, mask, 8 + size()));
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
      if (attempt == 5 || (count >= size() && (attempt > 0 || count <= 6 * size()))) break;
      radius = count < size() ? radius * growth : radius / growth;
    }
    rest.remove(near);
    meet(slot, leaf, near);
    if (bound(slot) > radius) meet(slot, leaf, rest);
    const double found = bound(slot) * (growth + 1) / 2;
    return found == 0 || found == kInfinity ? guess
           : guess == kInfinity             ? found
                                            : 0.75 * guess + 0.25 * lesser(found, 2 * guess);
  }
};

template <int Width, int Size>
void find_nearest_as(const BoxView& tree, Index node, Index n_nearest, double* distances,
                     Index* positions, runtime::Context& context) {
  const Space<Width> space{tree};
  const BoxNode& leaf = tree.nodes[node];
  Nearest<Width, Size> job{space, leaf.first, n_nearest, distances, positions};
  for (Index i = 0; i < leaf.count * n_nearest; ++i) distances[i] = kInfinity;
  const Mask all = Mask::first(leaf.count);
  Slot slots[kLeafRows];
  double guess = kInfinity;
  for (Index slot = 0; slot < leaf.count; ++slot) {
    if (tree.width > 1024) context.check();
    slots[slot] = Slot(slot);
    guess = job.settle(slot, leaf, all, guess);
  }
  Walk<Width, decltype(job)>{space, job, node, context}.outward(slots, leaf.count);
}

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
  Within<Width> job{space, tree.nodes[node].first, radii, counts};
  Slot slots[kLeafRows];
  Index n_slots = 0;
  for (Index slot = 0; slot < tree.nodes[node].count; ++slot) {
    if (radii[slot] < 0) continue;
    counts[slot] = 0;
    slots[n_slots++] = Slot(slot);
  }
  Walk<Width, decltype(job)>{space, job, node, context}.descend(0, slots, n_slots);
}

template <int Width>
constexpr auto nearest_finder(bool plain) {
  return plain ? find_nearest_as<Width, 4> : find_nearest_as<Width, 0>;
}

}  // namespace

void index_leaf(const BoxView& tree, Index node) {
  const BoxNode& leaf = tree.nodes[node];
  const Index stride = tree.stride;
  const double* points = tree.points + leaf.first * stride;
  double *low = tree.boxes + node * 2 * stride, *high = low + stride;
  const auto enclose = [&](double* least, double* most, Index step) {
    for (Index c = 0; c < stride; ++c) least[c] = most[c] = points[c];
    for (Index i = step; i < leaf.count; i += step) {
#pragma omp simd
      for (Index c = 0; c < stride; ++c) {
        least[c] = lesser(least[c], points[i * stride + c]);
        most[c] = greater(most[c], points[i * stride + c]);
      }
    }
  };
  enclose(low, high, 1);
  if (!tree.sets) return;

  // The bins span a sample of the points and a little more, so that an outlier rarely wastes them.
  double *start = tree.grids + leaf.leaf * 2 * stride, *rate = start + stride;
  enclose(start, rate, greater(Index(1), leaf.count / 32));
  for (Index c = 0; c < stride; ++c) {
    const double spread = rate[c] > start[c] ? (rate[c] - start[c]) / 4 : kInfinity;
    const double end = lesser(high[c], rate[c] + spread);
    const double first = greater(low[c], start[c] - spread);
    const double range = greater(end - first, 0x1p-44 * __builtin_fabs(first) + 1e-30);
    rate[c] = (tree.last_bin - 2) / range;
    start[c] = first - 1.5 / rate[c];
  }
  for (Index c = 0; c < tree.width; ++c) {
    RowSet* sets = tree.sets + (leaf.leaf * tree.width + c) * kLeafSets;
    __builtin_memset(sets, 0, kLeafSets * sizeof(RowSet));
    for (Index i = 0; i < leaf.count; ++i) {
      const int bin = int(place_in_grid(points[i * stride + c], start[c], rate[c], tree.last_bin));
      sets[bin + 1].words[i / 64] |= 1ULL << (i % 64);
    }
    for (Index bin = 1; bin < kLeafSets; ++bin) {
      for (int w = 0; w < kWords; ++w) sets[bin].words[w] |= sets[bin - 1].words[w];
    }
  }
}

void find_nearest(const BoxView& tree, Index node, Index n_nearest, double* distances,
                  Index* positions, runtime::Context& context) {
  const bool plain = n_nearest == 4 && !positions;
  (tree.width == 2   ? nearest_finder<2>(plain)
   : tree.width == 3 ? nearest_finder<3>(plain)
   : tree.width == 4
       ? nearest_finder<4>(plain)
       : nearest_finder<0>(plain))(tree, node, n_nearest, distances, positions, context);
}

void count_within(const BoxView& tree, Index node, const double* radii, Index* counts,
                  runtime::Context& context) {
  (tree.width == 2   ? count_within_as<2>
   : tree.width == 3 ? count_within_as<3>
   : tree.width == 4 ? count_within_as<4>
                     : count_within_as<0>)(tree, node, radii, counts, context);
}

}  // namespace ib::IB_ISA
