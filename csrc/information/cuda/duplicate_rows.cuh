// Counts equal rows by their hashes, for the test in information/duplicate_rows.hpp, and marks the
// groups that have many duplicates. Only estimate.cu includes it.
#pragma once

#include "information/cuda/batch.cuh"
#include "information/duplicate_rows.hpp"

namespace ib::cuda::samples {
namespace {

using Slot = unsigned long long;

// Counts the equal rows of each group, in a hash table of two slots a row.
struct RowCounter {
  Slot* slots;
  Slot* copies;  // for each slot: the rows after its first
  Slot* counts;  // for each group: rows that copy an earlier one, rows that were copied, and pairs

  __device__ void add(const Ranges& groups, Index group, Slot hash) const {
    const Slot size = 2 * Slot(groups.size(group)), first = 2 * Slot(groups[group]);
    hash |= 1;  // marks a slot as taken
    for (Slot at = (hash >> 1) % size;; at = at + 1 < size ? at + 1 : 0) {
      const Slot held = atomicCAS(slots + first + at, Slot(0), hash);
      if (held == 0) return;
      if (held != hash) continue;
      const Slot earlier = 1 + atomicAdd(copies + first + at, Slot(1));
      atomicAdd(counts + 3 * group, Slot(1));
      if (earlier == 1) atomicAdd(counts + 3 * group + 1, Slot(1));
      atomicAdd(counts + 3 * group + 2, earlier);
      return;
    }
  }
  __device__ RowCounts counts_of(const Ranges& groups, Index group) const {
    const Slot* own = counts + 3 * group;
    return {groups.size(group) - Index(own[0]), Index(own[1]), Index(own[2])};
  }
};

struct DuplicateCheck {
  Samples y;
  RowCounter in_x, in_y, joint;
  Index* layer;  // each group's widest, or -1 if it needs no closer look
};

__global__ void count_targets(Rows rows, DuplicateCheck check) {
  for (Index row = first_thread(); row < rows.groups.total; row += all_threads()) {
    check.in_y.add(rows.groups, rows.group_of[row], hash_row(check.y, row));
  }
}

__global__ void pick_layers(Batch batch, DuplicateCheck check) {
  for (Index group = first_thread(); group < batch.n_groups(); group += all_threads()) {
    const Index widest = widest_layer(batch.results, batch.n_layers, batch.n_groups(), group);
    const bool suspect = may_have_duplicates(check.in_y.counts_of(batch.rows.groups, group));
    check.layer[group] = suspect && batch.estimable[batch.cell(widest, group)] ? widest : -1;
  }
}

__global__ void count_rows(Batch batch, DuplicateCheck check) {
  for (Index row = first_thread(); row < batch.rows.groups.total; row += all_threads()) {
    const Index group = batch.rows.group_of[row];
    if (check.layer[group] < 0) continue;
    const Slot hash = hash_row(batch.sides[check.layer[group]], row);
    check.in_x.add(batch.rows.groups, group, hash);
    check.joint.add(batch.rows.groups, group, random_bits(hash, hash_row(check.y, row)));
  }
}

__global__ void flag_groups(Batch batch, DuplicateCheck check) {
  const Ranges groups = batch.rows.groups;
  for (Index cell = first_thread(); cell < batch.n_layers * groups.count; cell += all_threads()) {
    const Index group = cell % groups.count;
    if (check.layer[group] >= 0 &&
        looks_duplicated(check.in_x.counts_of(groups, group), check.in_y.counts_of(groups, group),
                         check.joint.counts_of(groups, group), groups.size(group))) {
      batch.results.status[cell] = greater(batch.results.status[cell], Status::duplicates);
    }
  }
}

void flag_duplicate_rows(const Call& call, const Batch& batch) {
  Queue& queue = call.queue;
  const Index n = call.n_rows(), n_groups = call.problem.n_groups, each = 4 * n + 3 * n_groups;
  Slot* memory = queue.clear(queue.take<Slot>(3 * each), 3 * each);
  const auto counter = [&](Index i) {
    Slot* own = memory + i * each;
    return RowCounter{own, own + 2 * n, own + 4 * n};
  };
  const DuplicateCheck check{call.problem.y, counter(0), counter(1), counter(2),
                             queue.take<Index>(n_groups)};
  queue.each(n, count_targets, call.rows, check);
  queue.each(n_groups, pick_layers, batch, check);
  queue.each(n, count_rows, batch, check);
  queue.each(call.n_cells(), flag_groups, batch, check);
}

}  // namespace
}  // namespace ib::cuda::samples
