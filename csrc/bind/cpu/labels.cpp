// Labels as numbers: each row's place among the distinct labels, in order of appearance.
#include <cstring>

#include "bind/common.hpp"

namespace ib::bind {
namespace {

using Word = std::uint64_t;

Word mix(Word key) {
  __extension__ const auto product =
      (unsigned __int128)(key ^ 0xd1342543de82ef95) * 0x9e3779b97f4a7c15;
  return Word(product) ^ Word(product >> 64);
}

// An open hash table from keys to codes.
class Coder {
 public:
  Coder() { grow(); }

  // The row in which each code first appeared.
  std::vector<Index> rows;

  // same(earlier) says whether that row, which has this key, also has this row's label.
  template <class Same>
  IB_INLINE Index code(Word key, Index row, const Same& same) {
    Slot& slot = slot_of(key, [&](Index code) { return same(rows[code]); });
    if (slot.code >= 0) return slot.code;
    slot = {key, Index(rows.size())};
    rows.push_back(row);
    // A table that stays in cache is kept sparse, since each collision is a mispredicted branch.
    if (rows.size() * (mask_ < 8192 ? 16 : 2) > mask_) grow();
    return Index(rows.size()) - 1;
  }

 private:
  struct Slot {
    Word key = 0;
    Index code = -1;
  };

  template <class Same>
  IB_INLINE Slot& slot_of(Word key, const Same& same) {
    for (Word at = mix(key);; ++at) {
      Slot& slot = slots_[at & mask_];
      if (slot.code < 0 || (slot.key == key && same(slot.code))) return slot;
    }
  }

  void grow() {
    std::vector<Slot> old(slots_.empty() ? 256 : 4 * slots_.size());
    old.swap(slots_);
    mask_ = slots_.size() - 1;
    for (const Slot& slot : old) {
      if (slot.code >= 0) slot_of(slot.key, [](Index) { return false; }) = slot;
    }
  }

  std::vector<Slot> slots_;
  Word mask_ = 0;
};

// Labels are equal if their bytes are. One that fits in a word is its own key.
void code_bytes(const py::array& labels, Coder& coder, Index* codes) {
  const auto items = static_cast<const char*>(labels.data());
  const Index n = labels.size(), size = labels.itemsize();
  run_released(1, [&](runtime::Context& context) {
    const auto each = [&](auto code) {
      for (Index row = 0; row < n; ++row) {
        if (row % 65536 == 65535) context.check();
        codes[row] = code(items + row * size, row);
      }
    };
    const auto each_small = [&](auto key) {
      each([&](const char* item, Index row) {
        std::memcpy(&key, item, sizeof key);
        return coder.code(key, row, [](Index) { return true; });
      });
    };
    if (size == 1) return each_small(std::uint8_t());
    if (size == 2) return each_small(std::uint16_t());
    if (size == 4) return each_small(std::uint32_t());
    if (size == 8) return each_small(Word());
    each([&](const char* item, Index row) {
      Word key = 0, word;
      Index at = 0;
      for (; at + 8 <= size; at += 8) std::memcpy(&word, item + at, 8), key = mix(key ^ word);
      for (word = 0; at < size; ++at) word = word << 8 | Word(item[at] & 255);
      return coder.code(key ^ word, row, [&](Index earlier) {
        return std::memcmp(item, items + earlier * size, size) == 0;
      });
    });
  });
}

bool equal(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b)) {
    // Python stores equal strings in the same width.
    const auto length = PyUnicode_GET_LENGTH(a);
    return length == PyUnicode_GET_LENGTH(b) && PyUnicode_KIND(a) == PyUnicode_KIND(b) &&
           std::memcmp(PyUnicode_DATA(a), PyUnicode_DATA(b), length * PyUnicode_KIND(a)) == 0;
  }
  return py::handle(a).equal(py::handle(b));
}

void code_objects(const py::array& labels, Coder& coder, Index* codes) {
  const auto items = static_cast<PyObject* const*>(labels.data());
  const auto at = [&](Index row) {
    return py::reinterpret_borrow<py::object>(items[row] ? items[row] : Py_None);
  };
  for (Index row = 0, n = labels.size(); row < n; ++row) {
    __builtin_prefetch(items[lesser(row + 16, n - 1)]);
    const py::object label = at(row);
    codes[row] = coder.code(py::hash(label), row,
                            [&](Index earlier) { return equal(label.ptr(), at(earlier).ptr()); });
  }
}

const Binding binding([](py::module_& module) {
  // For a contiguous vector: the codes, and the first row of each.
  module.def("first_seen", [](const py::array& labels) {
    Array<Index> codes(labels.size());
    Coder coder;
    (labels.dtype().kind() == 'O' ? code_objects : code_bytes)(labels, coder, codes.mutable_data());
    return py::make_tuple(codes, Array<Index>(coder.rows.size(), coder.rows.data()));
  });
});

}  // namespace
}  // namespace ib::bind
