// Exact neighbour searches in the maximum norm, by a warp for 32 points at a time.
//
// Points lie along a Z-order curve, in tiles of 32 with a bounding box each, and 32 tiles make a
// span with a box too. In few dimensions the boxes rule out nearly everything. In many they rule
// out nothing, and the search is brute force, at two instructions a coordinate, or one in half
// precision.
#pragma once

#include "information/cuda/batch.cuh"

namespace ib::cuda::samples {

// Boxes are compared in at most this many dimensions.
constexpr int kBoxDimensions = 8;

// One layer's points, joined with y.
template <class T>
struct TileSet {
  Index width, n_tiles;
  T* points;  // (tiles, width, 32); a group's last tile is filled up with copies of its last point
  T* boxes;   // (width, 2, tiles): low and high
  T* spans;   // (width, 2, spans), which may cross from one group into the next
  Index n_pairs;
  Halves* halves;  // (tiles, n_pairs, 32): x in half precision; null unless it is prefiltered

  __device__ Index n_spans() const { return ceil_div(n_tiles, kWarp); }
  __device__ T* tile(Index number) const { return points + number * width * kWarp; }
};

struct Dimensions {
  int first, last;

  __device__ Dimensions boxed() const { return {first, lesser(last, first + kBoxDimensions)}; }
};

template <class T>
struct alignas(16) Quad {
  T at[4];
};

// max(most, |a - b|).
using cuda::farther;
__device__ __forceinline__ float farther(float most, float a, float b) {
  return fmaxf(most, fabsf(a - b));
}
__device__ __forceinline__ double farther(double most, double a, double b) {
  return greater(fabs(a - b), most);
}

template <class T>
__device__ __forceinline__ T as_distance(T most) {
  return most;
}
__device__ __forceinline__ float as_distance(Halves most) { return most.larger(); }

// The word that holds the sign bit.
__device__ __forceinline__ unsigned sign_word(float value) { return __float_as_uint(value); }
__device__ __forceinline__ unsigned sign_word(double value) { return __double2hiint(value); }

// Each lane owns one point of the home tile. Every method is for the whole warp.
template <class T>
struct TileSearch {
  // A lane's row of distances. The padding keeps 16-byte accesses clear of each other's banks.
  template <class D>
  static constexpr int kRowLength = kWarp + 16 / sizeof(D);

  TileSet<T> set;
  Index first_tile, home, n;  // n points in the group

  // Row `lane` of the warp's part of the start of shared memory.
  template <class D>
  static __device__ D* distances(int lane = own_lane()) {
    T* start = shared_memory<T>() + threadIdx.x / kWarp * kWarp * kRowLength<T>;
    return reinterpret_cast<D*>(start) + lane * kRowLength<D>;
  }

  // The lane's point within the tile: the order in which `measure` stores without conflicts.
  static __device__ int slot() { return own_lane() % 8 * 4 + own_lane() / 8; }
  __device__ T own(int dimension) const { return set.tile(home)[dimension * kWarp + slot()]; }
  __device__ int size_of(Index tile) const {
    return int(lesser(n - (tile - first_tile) * kWarp, Index(kWarp)));
  }

  // Fills distances<D>() for a tile's points. Those under `limit`, or at it if kInclusive, come
  // back as bits.
  template <bool kInclusive>
  __device__ __forceinline__ unsigned measure(Index tile, Dimensions dims, T limit) const {
    const int skipped = dims.first * kWarp;
    return compare<kInclusive>(tile, set.tile(home) + skipped, set.tile(tile) + skipped,
                               dims.last - dims.first, limit);
  }
  __device__ __forceinline__ unsigned measure_halves(Index tile, float limit) const {
    const Index size = set.n_pairs * kWarp;
    return compare<false>(tile, set.halves + home * size, set.halves + tile * size,
                          int(set.n_pairs), limit);
  }

  // A lane computes four home points by eight others, which needs a third of the loads of one
  // by 32.
  template <bool kInclusive, class E, class D>
  __device__ __forceinline__ unsigned compare(Index tile, const E* own, const E* other, int count,
                                              D limit) const {
    const int lane = own_lane();
    const Quad<E>* mine = reinterpret_cast<const Quad<E>*>(own) + lane % 8;
    const Quad<E>* theirs = reinterpret_cast<const Quad<E>*>(other) + lane / 8 * 2;
    E most[32] = {};
#pragma unroll 4
    for (; count > 0; --count, mine += 8, theirs += 8) {
      const Quad<E> a = *mine, b[2] = {theirs[0], theirs[1]};
#pragma unroll
      for (int i = 0; i < 32; ++i) most[i] = farther(most[i], a.at[i / 8], b[i / 4 % 2].at[i % 4]);
    }
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      Quad<D> found;
#pragma unroll
      for (int j = 0; j < 4; ++j) found.at[j] = as_distance(most[4 * i + j]);
      reinterpret_cast<Quad<D>*>(distances<D>(i / 2 * 8 + lane % 8))[lane / 8 * 2 + i % 2] = found;
    }
    __syncwarp();
    unsigned passed = 0;
#pragma unroll
    for (int i = 7; i >= 0; --i) {
      const Quad<D> found = reinterpret_cast<const Quad<D>*>(distances<D>())[i];
#pragma unroll
      for (int j = 3; j >= 0; --j) {
        // Shifting in a difference's sign costs half of what a comparison does.
        const D excess = kInclusive ? limit - found.at[j] : found.at[j] - limit;
        passed = __funnelshift_l(sign_word(excess), passed, 1);
      }
    }
    return (kInclusive ? ~passed : passed) & (kAllLanes >> (kWarp - size_of(tile)));
  }

  // Bounds on the distance from the lane's point to a tile's points, over the boxed dimensions.
  struct Bounds {
    T nearest, farthest;
  };
  __device__ Bounds bounds(Index tile, Dimensions dims) const {
    Bounds found{0, 0};
#pragma unroll 2
    for (int c = dims.first; c < dims.boxed().last; ++c) {
      const T* low = set.boxes + 2 * c * set.n_tiles + tile;
      const T below = *low - own(c), above = own(c) - low[set.n_tiles];
      found = {greater(found.nearest, greater(below, above)),
               greater(found.farthest, -lesser(below, above))};
    }
    return found;
  }

  // Calls visit(tile) for the home tile and then, outward along the curve, for each other one
  // whose box is within some lane's reach() of the home tile's box.
  template <class Reach, class Visit>
  __device__ __forceinline__ void scan(Dimensions dims, const Reach& reach,
                                       const Visit& visit) const {
    const auto gap = [&](const T* boxes, Index count, Index number) {
      T most = 0;
#pragma unroll 2
      for (int c = dims.first; c < dims.boxed().last; ++c) {
        const T *mine = set.boxes + 2 * c * set.n_tiles + home,
                *low = boxes + 2 * c * count + number;
        most = greater(most, greater(*low - mine[set.n_tiles], *mine - low[count]));
      }
      return most;
    };
    const Index end = first_tile + ceil_div(n, kWarp), first_span = first_tile / kWarp;
    const Index n_spans = (end - 1) / kWarp + 1 - first_span;
    const auto span_at = [&](Index turn) {
      const Index at = home / kWarp - first_span + (turn % 2 ? (turn + 1) / 2 : -(turn / 2));
      return first_span + (at < 0 ? at + n_spans : at >= n_spans ? at - n_spans : at);
    };
    // One loop with a single call of `visit`, which is large.
    unsigned spans = 0, tiles = 0;
    for (Index tile = home, span = 0, turns = 0;; tiles &= tiles - 1) {
      visit(tile);
      const T limit = tiles ? 0 : warp_reduce(reach(), Max());
      while (!tiles) {
        for (; !spans; turns += kWarp) {
          if (turns >= n_spans) return;
          const Index turn = turns + own_lane();
          spans = __ballot_sync(
              kAllLanes, turn < n_spans && gap(set.spans, set.n_spans(), span_at(turn)) <= limit);
        }
        span = span_at(turns - kWarp + __ffs(spans) - 1);
        spans &= spans - 1;
        const Index other = span * kWarp + own_lane();
        tiles = __ballot_sync(kAllLanes, other >= first_tile && other < end && other != home &&
                                             gap(set.boxes, set.n_tiles, other) <= limit);
      }
      tile = span * kWarp + __ffs(tiles) - 1;
    }
  }
};

// The points within each lane's radius, inclusive. A negative radius asks for nothing.
template <class T>
__device__ __attribute__((noinline)) Index count_within(const TileSearch<T> search, Dimensions dims,
                                                        T radius) {
  if (__all_sync(kAllLanes, radius < 0)) return 0;
  const bool whole_box = dims.boxed().last == dims.last;
  Index total = 0;
  search.scan(
      dims, [&] { return radius; },
      [&](Index tile) {
        const auto box = search.bounds(tile, dims);
        const bool inside = whole_box && box.farthest <= radius;
        if (__any_sync(kAllLanes, !inside && box.nearest <= radius)) {
          total += __popc(search.template measure<true>(tile, dims, radius));
        } else if (inside) {
          total += search.size_of(tile);
        }
      });
  return total;
}

// The same for one dimension, from its n values in order.
template <class T>
__device__ Index count_sorted(const Keyed* sorted, Index n, T value, T radius) {
  Index low = 0, high = 0;
  for (Index span = n; span > 1; span -= span / 2) {
    const Index half = span / 2;
    if (value - T(sorted[low + half - 1].key) > radius) low += half;
    if (T(sorted[high + half].key) - value <= radius) high += half;
  }
  return high - low + 1;
}

}  // namespace ib::cuda::samples
