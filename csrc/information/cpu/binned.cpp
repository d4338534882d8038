// The "binned" estimator: the information in a table of equal-frequency bins, less its exact mean
// over all pairings of the rows.
#include <cmath>

#include "information/cpu/contingency.hpp"
#include "information/cpu/group.hpp"

namespace ib::mi {
namespace {

using runtime::Buffer;

// By default there are as many bins as leave this many rows a cell, on average.
constexpr Index kRowsPerCell = 10, kMostDefaultBins = 64;
// Each distinct column at least doubles the cells, so more than this would outnumber any rows.
constexpr std::size_t kMostColumns = 48;

// One side's distinct columns, as ranks.
class BinnedSide {
 public:
  BinnedSide(runtime::Context& context, const Columns& columns)
      : n_(columns.n), classes_(columns.samples.classes) {
    for (Index c = 0; c < columns.width() && columns_.size() <= kMostColumns; ++c) {
      Column column{std::vector<Index>(n_), {0}};
      const Buffer<Ranked> sorted = columns.sorted(context, c);
      for_each_run(sorted.data(), n_, [&](Index first, Index last) {
        for (Index i = first; i < last; ++i) column.level[sorted[i].row] = column.levels();
        column.starts.push_back(last);
      });
      const auto same = [&](const Column& other) { return column.ordered_like(other); };
      if (std::none_of(columns_.begin(), columns_.end(), same)) {
        columns_.push_back(std::move(column));
      }
    }
  }

  double cells(Index bins) const {
    double cells = 1;
    for (const Column& column : columns_) cells *= double(bins_of(column, bins));
    return cells;
  }

  // Whether any column has to put different values into one bin.
  bool coarsened(Index bins) const {
    return std::any_of(columns_.begin(), columns_.end(), [&](const Column& column) {
      return bins_of(column, bins) < column.levels();
    });
  }

  // Each row's cell. Tied values share the bin of their mid-rank.
  std::vector<Index> assign(runtime::Context& context, Index bins) const {
    std::vector<Index> cells(n_);
    for (const Column& column : columns_) {
      context.check();
      const Index count = bins_of(column, bins);
      std::vector<Index> bin(column.levels());
      for (Index level = 0; level < column.levels(); ++level) {
        const Index twice = column.starts[level] + column.starts[level + 1];
        bin[level] = count == column.levels() ? level : Index(double(twice) * count / (2.0 * n_));
      }
      for (Index row = 0; row < n_; ++row) cells[row] = cells[row] * count + bin[column.level[row]];
    }
    return cells;
  }

 private:
  struct Column {
    std::vector<Index> level;   // of each row, among the distinct values
    std::vector<Index> starts;  // the sorted position where each level begins, and n

    Index levels() const { return Index(starts.size()) - 1; }
    bool ordered_like(const Column& other) const {
      const auto mirrored = [&](Index a, Index b) { return a + b == levels() - 1; };
      return level == other.level ||
             std::equal(level.begin(), level.end(), other.level.begin(), mirrored);
    }
  };

  Index bins_of(const Column& column, Index bins) const {
    return classes_ ? column.levels() : lesser(bins, column.levels());
  }

  Index n_;
  bool classes_;
  std::vector<Column> columns_;
};

double count_log_count(Index count) { return count > 1 ? count * std::log(double(count)) : 0; }

void estimate_cell(const Group& group, const BinnedSide& y, const ResultCell& cell) {
  const Index n = group.n();
  const BinnedSide x(group.context, cell.x);
  const auto cells = [&](Index bins) { return x.cells(bins) * y.cells(bins); };
  Index bins = group.options.bins;
  if (bins == 0) {
    bins = kMinBins;
    while (bins < kMostDefaultBins && cells(bins + 1) * kRowsPerCell <= n) ++bins;
  }
  if (cells(bins) > n) {
    cell.status = Status::too_few_rows;
    return;
  }
  const Contingency table(group, count_log_count,
                          {x.assign(group.context, bins), Index(x.cells(bins))},
                          {y.assign(group.context, bins), Index(y.cells(bins))});
  // The margins are the same under every pairing, so their entropies cancel in the difference.
  const double expected = table.expected();
  for (Index draw = 0; draw < group.n_draws(); ++draw) {
    const double observed = table.observed(draw);
    cell.values[draw * cell.step] = (observed - expected) / n;
    if (draw > 0 || !x.coarsened(bins) || !y.coarsened(bins)) continue;
    // If x's cell determines y's, the estimate is limited by the bins and not by the data.
    if (table.x_alone() - observed < kRoundingPerRow * n) cell.status = Status::saturated;
  }
}

}  // namespace

void estimate_binned(const Group& group) {
  const BinnedSide y(group.context, group.y);
  group.for_each_cell([&](const ResultCell& cell) { estimate_cell(group, y, cell); });
}

}  // namespace ib::mi
