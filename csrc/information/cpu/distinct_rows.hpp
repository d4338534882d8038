// Numbers the distinct rows of samples that have few, such as counts or ratings, by hashing.
#pragma once

#include <optional>
#include <vector>

#include "information/cpu/columns.hpp"

namespace ib::mi {

struct DistinctRows {
  Samples samples;
  std::vector<Index> examples, sizes;  // where one of each is stored, and how many rows it has
  runtime::Buffer<std::uint32_t> of_row;

  // Gives up on seeing more than 2 √n, so that a table of two sides has at most 4n cells.
  static std::optional<DistinctRows> find(runtime::Context& context, const Samples& samples,
                                          Index n);
  Index count() const { return Index(sizes.size()); }
  // Of the examples alone.
  Columns columns(runtime::Context& context) const;
};

}  // namespace ib::mi
