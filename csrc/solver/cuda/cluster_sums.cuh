// The GPU's ClusterSums (solver/sequential.hpp). The lanes run along the columns, and each column
// stays with one lane, so only the weights need barriers.
#pragma once

#include "common/cuda/lanes.cuh"
#include "solver/cuda/device_table.cuh"
#include "solver/sequential.hpp"

namespace ib::cuda {

struct DeviceClusterSums {
  Lanes lanes;
  const DeviceTable<double>& table;
  Grid<double> masses;  // a row for each cluster, with its weight in column wide_y
  Index n = 0;
  double gamma = 0;

  static IB_SHARED Index width(const Margins<double>& table) {
    return table.wide_y + kTensorCorePadding;
  }

  IB_DEVICE_CALL void assign(Span<Label> labels, Index n_clusters, double new_gamma) {
    n = n_clusters;
    gamma = new_gamma;
    for (Index z = 0; z < n; ++z)
      lanes.each(table.wide_y, [&](auto y) { masses[z][y] = lanes.zero(); });
    lanes.once([&] {
      for (Index z = 0; z < n; ++z) weight(z) = 0;
    });
    for (Index x = 0; x < table.n_x; ++x) add(x, labels[x], 1);
  }

  IB_DEVICE_CALL Index cheapest_for_row(Index x, Index own) const {
    const Span<double> row{table.conditional[x]};
    const double mass = table.px[x];
    Cheapest found{own, cost(row, mass, mass, own, /*holds_it=*/true)};
    offer_others(row, mass, mass, own, found);
    return found.cluster;
  }

  IB_DEVICE_CALL Cheapest cheapest_partner(Index z) const {
    Cheapest found;
    offer_others(masses[z], 1, weight(z), z, found);
    return found;
  }

  __device__ void move(Index x, Index from, Index to) {
    add(x, from, -1);
    add(x, to, 1);
  }

  IB_DEVICE_CALL double score() const {
    double total = 0;
    for (Index z = 0; z < n; ++z) {
      const Span<double> a = masses[z];
      total += lanes.sum(table.wide_y, [&](auto y) { return a[y] * elementary::log(a[y]); });
      total -= (1 - gamma) * weight(z) * elementary::log(weight(z));
    }
    return total;
  }

 private:
  __device__ double& weight(Index z) const { return masses[z][table.wide_y]; }

  // Of merging cluster z with scale · row, whose total is `mass`.
  IB_DEVICE_CALL double cost(Span<double> row, double scale, double mass, Index z,
                             bool holds_it) const {
    const double taken = holds_it;
    const double shared = lanes.sum(table.wide_y, [&](auto y) {
      const auto ours = scale * row[y];
      return mixing_entropy(at_least(masses[z][y] - taken * ours, 0.0), ours);
    });
    return merge_cost(greater(weight(z) - taken * mass, 0.0), mass, shared, gamma);
  }

  __device__ void offer_others(Span<double> row, double scale, double mass, Index own,
                               Cheapest& found) const {
    for (Index z = 0; z < n; ++z) {
      if (z != own) found.offer(z, cost(row, scale, mass, z, /*holds_it=*/false), mass);
    }
  }

  // Adds row x to cluster z, `sign` times.
  IB_DEVICE_CALL void add(Index x, Index z, double sign) {
    const Span<double> row{table.conditional[x]}, cluster = masses[z];
    const double mass = sign * table.px[x];
    lanes.each(table.wide_y,
               [&](auto y) { cluster[y] = at_least(cluster[y] + mass * row[y], 0.0); });
    lanes.once([&] { weight(z) = greater(weight(z) + mass, 0.0); });
  }
};

}  // namespace ib::cuda
