// Binds the constants, formulas and choice of "auto" as the submodule `automatic`, for the Python
// code that runs it on a GPU. The formulas broadcast over arrays, and none of them sees a sample.
#include <pybind11/stl.h>

#include "bind/common.hpp"
#include "information/cpu/auto/variable.hpp"
#include "information/cpu/auto/view.hpp"
#include "information/cpu/contingency.hpp"

namespace ib::bind {
namespace {

using namespace mi::automatic;

// `count` rows of the numbers below `length`, each as fill(row, i) reorders it.
template <class Fill>
Array<Index> orders(Index count, Index length, const Fill& fill) {
  Array<Index> out({count, length});
  for (Index i = 0; i < count; ++i) {
    Index* row = out.mutable_data(i);
    std::iota(row, row + length, Index(0));
    fill(row, i);
  }
  return out;
}

Array<Index> shuffles(const Array<std::uint64_t>& seeds, const Array<Index>& n, Index length) {
  return orders(n.size(), length,
                [&](Index* row, Index i) { shuffle_rows(row, n.at(i), seeds.at(i)); });
}

Array<Index> partners(std::uint64_t seed, const Array<Index>& groups, const Array<Index>& draws,
                      const Array<Index>& n, Index length) {
  return orders(n.size(), length, [&](Index* row, Index i) {
    mi::pair_rows(row, n.at(i), seed, groups.at(i), draws.at(i));
  });
}

// The (count, width) matrix that starts a subspace iteration.
Array<double> sketch_matrix(Index count, Index width) {
  Array<double> out({count, width});
  std::fill_n(out.mutable_data(), out.size(), 0.0);
  for (Index row = 0; row < width; ++row) {
    for (Index use = 0; use < kSketchUses; ++use) {
      out.mutable_at(sketch_target(row, use, count), row) += sketch_weight(row, use);
    }
  }
  return out;
}

// The table candidate, from how many rows each occupied row, column and cell of the table holds.
Estimate table_estimate(const std::vector<Index>& x, const std::vector<Index>& y,
                        const std::vector<Index>& cells) {
  const auto tally = [](const std::vector<Index>& counts) {
    mi::Contingency::Sizes sizes;
    for (const Index count : counts) ++sizes[count];
    return sizes;
  };
  const Index n = std::accumulate(x.begin(), x.end(), Index(0));
  Estimate estimate{Candidate::table, 0, table_deviation(Index(x.size()), Index(y.size()), n)};
  run_released(/*threads=*/1, [&](runtime::Context& context) {
    const mi::Contingency table(context, mi::unbiased_count_log_count, tally(x), tally(y));
    estimate.value = mi::AdjustedInformation(table, n)(table.total(tally(cells)));
  });
  return estimate;
}

Index fold_start(Index n, Index fold) { return fold_rows(n, int(fold)).begin; }
double centring_gain(double low, double high) { return mi::Centring::of({low, high, 0}).gain; }
std::uint64_t bits_of(std::uint64_t seed, std::uint64_t counter) {
  return random_bits(seed, counter);
}

void define_constants(py::module_& module) {
  module.attr("GATE") = kGate;
  module.attr("FOLDS") = kFolds;
  module.attr("PENALTIES") = std::vector<double>(std::begin(kPenalties), std::end(kPenalties));
  module.attr("NEIGHBOURS") = std::vector<int>(std::begin(kNeighbours), std::end(kNeighbours));
  module.attr("MOST_PENALTY_TARGETS") = kMostPenaltyTargets;
  module.attr("LEAST_TEMPERATURE") = kLeastTemperature;
  module.attr("MOST_TEMPERATURE") = kMostTemperature;
  module.attr("MOST_TEMPERATURE_STEPS") = kMostTemperatureSteps;
  module.attr("TEMPERATURE_TOLERANCE") = kTemperatureTolerance;
  module.attr("MOST_ALL_COLUMNS") = kMostAllColumns;
  module.attr("MOST_QUADRATIC_AXES") = kMostQuadraticAxes;
  module.attr("MOST_CHECKED_VARIATES") = kMostCheckedVariates;
  module.attr("MOST_VARIATES") = kMostVariates;
  module.attr("MOST_SUMMARY_CLASSES") = kMostSummaryClasses;
  module.attr("MOST_RANKED_CLASS_COLUMNS") = kMostRankedClassColumns;
  module.attr("MOST_CLASS_AXES") = kMostClassAxes;
  module.attr("MOST_SCORES") = kMostScores;
  module.attr("MOST_QUERIES") = kMostQueries;
  module.attr("MOST_POINTS") = kMostPoints;
  module.attr("MOST_BLOCKS") = kMostBlocks;
  module.attr("DISTANCE_NOISE") = kDistanceNoise;
  module.attr("ROUNDING_RIDGE") = kRoundingRidge;
  module.attr("LEAST_PIVOT") = kLeastPivot;
  module.attr("LEAST_UNEXPLAINED") = kLeastUnexplained;
  module.attr("SUBSPACE_ITERATIONS") = kSubspaceIterations;
  module.attr("RADIAL_KNOTS") = kRadialKnots;
  module.attr("FEWEST_ROWS_TO_SATURATE") = kFewestRowsToSaturate;
}

void define_formulas(py::module_& module) {
  const auto broadcast = [&](const char* name, auto formula) {
    module.def(name, py::vectorize(formula));
  };
  broadcast("most_components", most_components);
  broadcast("is_discrete", is_discrete);
  broadcast("table_suffices", table_suffices);
  broadcast("classes_suffice", classes_suffice);
  broadcast("tries_discriminant", tries_discriminant);
  broadcast("tries_radial_variates", tries_radial_variates);
  broadcast("reads_out_from_x", reads_out_from_x);
  broadcast("most_block_rows", most_block_rows);
  broadcast("least_readout_correlation", least_readout_correlation);
  broadcast("least_canonical_correlation", least_canonical_correlation);
  broadcast("least_radial_correlation", least_radial_correlation);
  broadcast("least_negentropy", least_negentropy);
  broadcast("negentropy_from", negentropy_from);
  broadcast("neighbour_deviation", neighbour_deviation);
  broadcast("chi_square_deviation", chi_square_deviation);
  broadcast("fold_start", fold_start);
  broadcast("centring_gain", centring_gain);
  broadcast("random_bits", bits_of);
  module.def("entropy_of", entropy_of);
  module.def("shuffles", shuffles);
  module.def("partners", partners);
  module.def("sketch_matrix", sketch_matrix);
}

void define_choice(py::module_& module) {
  py::enum_<Candidate> candidates(module, "Candidate");
  for (std::size_t i = 0; i < std::size(kCandidateNames); ++i) {
    std::string name = kCandidateNames[i];
    std::replace(name.begin(), name.end(), ' ', '_');
    candidates.value(name.c_str(), Candidate(i));
  }
  py::class_<Estimate>(module, "Estimate")
      .def(py::init([](Candidate candidate, double value, double deviation) {
        return Estimate{candidate, value, deviation};
      }))
      .def_readonly("candidate", &Estimate::candidate)
      .def_readwrite("value", &Estimate::value)
      .def_readonly("deviation", &Estimate::deviation)
      .def_readonly("saturated", &Estimate::saturated);
  py::class_<Choice>(module, "Choice")
      .def(py::init<double>())
      .def("could_win", &Choice::could_win)
      .def("offer", &Choice::offer)
      .def("best", &Choice::best, py::return_value_policy::copy);
  module.def("gaussian_estimate", gaussian_estimate);
  module.def("ksg_estimate", ksg_estimate);
  module.def("table_estimate", table_estimate);
  module.def("order_is_arbitrary", order_is_arbitrary);
}

const Binding binding([](py::module_& parent) {
  py::module_ module = parent.def_submodule("automatic");
  define_constants(module);
  define_formulas(module);
  define_choice(module);
});

}  // namespace
}  // namespace ib::bind
