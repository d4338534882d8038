// The estimators of mutual information, and their settings. Whatever must tell one estimator from
// another, in C++ or in Python, looks it up in kMethods.
#pragma once

#include "common/types.hpp"

namespace ib::mi {

// The C API publishes these numbers, so a new method goes last.
enum class Method : int { ksg, ksg2, linear, copula, binned, automatic };

struct MethodInfo {
  Method method;
  const char* name;
  bool uses_k, uses_bins;
  bool needs_order;  // so it takes class labels only if there are two
  bool on_gpu;
};

// One row for each Method, in its order.
// clang-format off
constexpr MethodInfo kMethods[] = {
    // method        name      uses_k  uses_bins  needs_order  on_gpu
    {Method::ksg,    "ksg",    true,   false,     false,       true},
    {Method::ksg2,   "ksg2",   true,   false,     false,       true},
    {Method::linear, "linear", false,  false,     true,        true},
    {Method::copula, "copula", false,  false,     true,        false},
    {Method::binned, "binned", false,  true,      false,       false},
    {Method::automatic, "auto", false, false,     false,       true},
};
// clang-format on
constexpr Index kMethodCount = sizeof(kMethods) / sizeof(MethodInfo);
constexpr const MethodInfo& method_info(Method method) { return kMethods[int(method)]; }

constexpr Index kMaxNeighbours = 1024, kMaxPermutations = 1'000'000;
constexpr Index kMinBins = 2, kMaxBins = Index(1) << 31;

struct EstimatorOptions {
  Method method = Method::automatic;
  Index k = 3;
  Index bins = 0;  // 0 picks the count by shape
  Index n_permutations = 0;
  std::uint64_t seed = 0;
  bool y_is_numbers = false;  // so that "auto" does not try its distinct rows as classes
};

// The fewest rows that a group may have.
constexpr Index fewest_rows(Method method, Index k) {
  if (method == Method::automatic) return 4;
  return method_info(method).uses_k ? k + 1 : 2;
}

}  // namespace ib::mi
