#include "pricing/cpu/monthly_ranks.hpp"

#include "bind/common.hpp"

namespace ib::bind {

static const Binding binding([](py::module_& module) {
  module.attr("rank_tile") = kRankTile;
  // `tiles` is (tiles, columns, rank_tile), of which this fills column j. `others` may be empty.
  module.def("rank_months", [](const Array<double>& column, const Array<Index>& rows,
                               const Array<Index>& offsets, const Array<float>& others,
                               Array<float> tiles, Index j, Array<double> correlations) {
    const RankJob job{column.data(),
                      rows.data(),
                      offsets.data(),
                      offsets.size() - 1,
                      tiles.mutable_data() + j * kRankTile,
                      tiles.shape(1) * kRankTile,
                      others.size() ? others.data() : nullptr,
                      correlations.mutable_data()};
    Index present = 0;
    run_released(1, [&](runtime::Context& context) { present = rank_months(context, job); });
    return present;
  });
});

}  // namespace ib::bind
