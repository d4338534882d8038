// Numbers distinct items 0, 1, 2, ... in order of first appearance, with an open-addressing hash
// table. The caller gives each item a 64-bit key, equal for equal items, and compares the items
// whose keys collide.
#pragma once

#include <vector>

#include "common/types.hpp"

namespace ib {

class HashCodes {
 public:
  using Key = std::uint64_t;

  // Spreads every bit of a key over all the others.
  IB_SHARED static IB_INLINE Key mix(Key key) {
    __extension__ const auto product =
        (unsigned __int128)(key ^ 0xd1342543de82ef95) * 0x9e3779b97f4a7c15;
    return Key(product) ^ Key(product >> 64);
  }

  // The code of the item in `row`. same(earlier) says whether the item in that earlier row, which
  // has the same key, equals this one.
  template <class Same>
  IB_INLINE Index code(Key key, Index row, const Same& same) {
    Slot& slot = find(key, [&](Index code) { return same(first_rows_[code]); });
    if (slot.code >= 0) return slot.code;
    slot = {key, count()};
    first_rows_.push_back(row);
    const Key slots_per_code = mask_ < kCachedSlots ? 16 : 2;
    if (first_rows_.size() * slots_per_code > mask_) grow();
    return count() - 1;
  }

  Index count() const { return Index(first_rows_.size()); }
  // The row in which each code first appeared.
  const std::vector<Index>& first_rows() const { return first_rows_; }

 private:
  static constexpr Key kFirstSlots = 1024;
  // A table that stays in cache is kept sparse, since each collision is a mispredicted branch.
  static constexpr Key kCachedSlots = 8192;

  struct Slot {
    Key key = 0;
    Index code = -1;  // negative in an empty slot
  };

  // The slot that holds the item, or else the empty one where it belongs.
  template <class Same>
  IB_INLINE Slot& find(Key key, const Same& same) {
    for (Key at = mix(key);; ++at) {
      Slot& slot = slots_[at & mask_];
      if (slot.code < 0 || (slot.key == key && same(slot.code))) return slot;
    }
  }

  void grow() {
    std::vector<Slot> old(4 * slots_.size());
    old.swap(slots_);
    mask_ = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.code >= 0) find(slot.key, [](Index) { return false; }) = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(kFirstSlots);
  Key mask_ = kFirstSlots - 1;
  std::vector<Index> first_rows_;
};

}  // namespace ib
