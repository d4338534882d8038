// Picks the rows of a sparse column that KSG must search, and counts the zeros that it leaves out.
#include "information/cpu/ksg/sparse.hpp"

namespace ib::mi {

Levels::Levels(const Ranked* sorted, Index n) : of_row(n) {
  for_each_run(sorted, n, [&](Index first, Index last) {
    for (Index i = first; i < last; ++i) of_row[sorted[i].row] = Index(values.size());
    values.push_back(sorted[first].value);
    sizes.push_back(last - first);
    examples.push_back(sorted[first].row);
  });
}

bool SparseColumn::is_worthwhile(const Group& group, const Levels& levels, Index column) {
  const Index* starts = group.problem.sparse->starts + column;
  const Index zeros = Index(levels.values.size()) * (group.options.k + 2);
  return 2 * (starts[1] - starts[0] + zeros) < group.n();
}

SparseColumn::SparseColumn(const Group& group, const Levels& levels, Index column)
    : levels_(levels) {
  const SparsePattern& sparse = *group.problem.sparse;
  const auto keep = [&](Index entry, Index row, Index weight) {
    entries.push_back(entry);
    rows.push_back(row);
    weights.push_back(weight);
  };
  std::vector<Index> zeros = levels.sizes;
  for (Index i = sparse.starts[column]; i < sparse.starts[column + 1]; ++i) {
    keep(i, sparse.rows[i], 1);
    --zeros[levels.of_row[sparse.rows[i]]];
  }
  for (std::size_t level = 0; level < zeros.size(); ++level) {
    const Index kept = lesser(zeros[level], group.options.k + 2), rest = zeros[level] - kept;
    for (Index i = 0; i < kept; ++i) {
      keep(sparse.starts[group.problem.n_layers], levels.examples[level], i == 0 ? 1 + rest : 1);
    }
    left_out_.push_back(left_out() + rest);
  }
}

void SparseColumn::add_left_out(Counts& counts, bool reaches_zero, double y, double radius) const {
  const auto until = [&](const auto& holds) {
    const std::vector<double>& values = levels_.values;
    return left_out_[std::partition_point(values.begin(), values.end(), holds) - values.begin()];
  };
  const Index near = until([&](double level) { return level - y <= radius; }) -
                     until([&](double level) { return y - level > radius; });
  counts.y += near;
  if (!reaches_zero) return;
  counts.x += left_out();
  counts.joint += near;
}

}  // namespace ib::mi
