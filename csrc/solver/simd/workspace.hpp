// The memory of one thread's work on the CPU, and how tables are shared out among threads.
#pragma once

#include "common/cpu/limits.hpp"
#include "solver/simd/team.hpp"

namespace ib::IB_ISA {

// A team with its table and memory, reused from one table of a stack to the next.
template <class T>
struct Workspace {
  SimdTeam<T> team;
  PackedTable<T> table;
  runtime::Buffer<char> memory;

  explicit Workspace(runtime::Context& context) : team(context) {}

  // The bytes that a Worker(team, table, arena, arguments...) takes from its arena.
  template <class Worker, class... Arguments>
  Index measure(const Arguments&... arguments) {
    Arena empty;
    Worker(team, table, empty, arguments...);
    return empty.bytes;
  }

  // A Worker in this workspace's memory, which any earlier Worker loses.
  template <class Worker, class... Arguments>
  Worker make(const Arguments&... arguments) {
    return make_in<Worker>(memory, arguments...);
  }

  template <class Worker, class... Arguments>
  Worker make_in(runtime::Buffer<char>& block, const Arguments&... arguments) {
    const Index bytes = measure<Worker>(arguments...);
    if (bytes > block.size()) runtime::require_memory(bytes);
    Arena arena{reinterpret_cast<std::uintptr_t>(block.reserve(bytes))};
    return Worker(team, table, arena, arguments...);
  }
};

// Runs body(items, workspace) over [0, n): many items side by side, or a few large ones in turn
// with the pool inside each. Both give the same numbers.
template <class T, class Body>
void share_out(runtime::Context& context, Index n, Index work_each, const Body& body) {
  const Index threads = context.threads();
  const bool in_turn = work_each >= 16 * tuning::kTaskProducts * threads && n < 4 * threads;
  const Index parts = in_turn || threads == 1 ? 1 : lesser(n, 32 * threads);
  runtime::parallel_for(context, parts, [&](Index part, int) {
    Workspace<T> workspace(context);
    body(piece(n, parts, part), workspace);
  });
}

}  // namespace ib::IB_ISA
