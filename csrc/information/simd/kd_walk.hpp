// What the searches of information/cpu/kd_search.hpp share: bit masks over a leaf's points,
// distances to points and boxes, and the walk through the tree.
#pragma once

#include "common/simd/vector.hpp"
#include "information/cpu/kd_search.hpp"

namespace ib::IB_ISA::kd {

using namespace mi;
using V = Vector<double>;
using Bits = Vector<std::uint64_t>;
using Slot = std::uint16_t;  // a point's place in its leaf

constexpr int kWide = kLanes<double>, kWords = kLeafRows / 64, kParts = kWords / kWide;
// Only a step over more coordinates than this is long enough to look for an interrupt.
constexpr Index kCoordinatesPerCheck = 1024;
// A distance is rounded, so the cube that the bitmaps test is a little wider or narrower.
constexpr double kWider = 1 + 0x1p-50, kNarrower = 1 - 0x1p-50;

// Each lane's bin, once truncated: 0 below the grid and `last_bin` above it. It never falls as
// `value` rises, which is all that the search relies on.
template <class W>
IB_INLINE W place_in_grid(W value, W start, W bins_per_unit, W last_bin) {
  return lesser(greater((value - start) * bins_per_unit, last_bin - last_bin), last_bin);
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

// A subset of one leaf's points, with a bit for each.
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
struct Geometry {
  const KdView tree;

  IB_INLINE Index width() const { return Width ? Width : tree.width; }
  IB_INLINE Index stride() const { return Width ? Width : tree.stride; }
  IB_INLINE const double* point(Index position) const { return tree.points + position * stride(); }
  IB_INLINE const double* box(Index node) const { return tree.boxes + node * 2 * stride(); }

  // The largest of max(a - b, c - d) over the dimensions, and 0.
  IB_INLINE double largest_gap(const double* a, const double* b, const double* c,
                               const double* d) const {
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
    return largest_gap(box(node), q, q, box(node) + stride());
  }
  IB_INLINE double farthest(const double* q, Index node) const {
    return largest_gap(q, box(node), box(node) + stride(), q);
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

  // Copies of a point have the same answers, and tied data are full of them.
  IB_INLINE bool repeats_previous(Index position) const {
    return distance(point(position), point(position - 1)) == 0;
  }

  // Keeps in `mask` the points that may be within `radius` of q or, if Surely, that must be.
  template <bool Surely>
  IB_INLINE void filter(Mask& mask, const KdNode& leaf, const double* q, double radius) const {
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
// numbers its points from `first`, says whether one needs a node (`needs`), and handles one at a
// leaf (`visit_leaf`).
template <int Width, class Job>
struct Walk {
  const Geometry<Width>& geometry;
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
    const KdNode& here = geometry.tree.nodes[node];
    if (!here.left) {
      if (n_kept * geometry.width() > kCoordinatesPerCheck) context.check();
      const Mask all = Mask::first(here.count);
      for (Index i = 0; i < n_kept; ++i) job.visit_leaf(kept[i], here, all);
      return;
    }
    const double* q = geometry.point(job.first + kept[n_kept / 2]);
    const bool right_first = geometry.nearest(q, here.left + 1) < geometry.nearest(q, here.left);
    descend(here.left + right_first, kept, n_kept);
    descend(here.left + !right_first, kept, n_kept);
  }

  // Visits every node but the home leaf: its sibling first, then its parent's sibling, and so on.
  void outward(const Slot* slots, Index n_slots) const {
    for (Index node = home; node != 0; node = geometry.tree.nodes[node].parent) {
      const Index left = geometry.tree.nodes[geometry.tree.nodes[node].parent].left;
      descend(node == left ? left + 1 : left, slots, n_slots);
    }
  }
};

}  // namespace ib::IB_ISA::kd
