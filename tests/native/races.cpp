// The pool and threaded solves with no Python around them: for ThreadSanitizer, and for processors
// that only an emulator provides. It uses the baseline kernels, and exits with 1 on a wrong result.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <thread>
#include <vector>

#include "divergence/cpu/kl_matrix.hpp"
#include "solver/cpu/solver.hpp"

namespace {

using namespace ib;
using runtime::Context;
using Numbers = std::vector<double>;

void expect(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "Failed: %s\n", what);
  std::_Exit(1);
}

template <class Error, class Body>
bool throws(const Body& body) {
  try {
    body();
  } catch (const Error&) {
    return true;
  }
  return false;
}

template <class Body>
void on_three_threads(const Body& body) {
  std::thread first(body), second(body);
  body();
  first.join(), second.join();
}

// Plain writes, to the tasks' entries and to each worker's own, that only the pool orders.
void loops() {
  for (int round = 0; round < 300; ++round) {
    Context context(2 + round % 5);
    std::vector<Index> cells(64), by_worker(context.threads());
    runtime::parallel_for(context, 8, [&](Index outer, int worker) {
      by_worker[worker] += outer;
      runtime::parallel_for(context, 8, [&](Index inner, int) { ++cells[outer * 8 + inner]; });
    });
    Index total = 0;
    for (const Index part : by_worker) total += part;
    expect(total == 28 && cells == std::vector<Index>(64, 1), "each task runs once");
    runtime::parallel_for(context, 2, [](Index, int worker) {
      expect(worker < 2, "no more workers join than there are tasks");
    });
    const auto fail = [](Index task, int) {
      if (task % 3 == 2) throw std::range_error("task");
    };
    expect(throws<std::range_error>([&] { runtime::parallel_for(context, 32, fail); }),
           "a task's exception reaches the caller");
    // Long enough for the workers to fall asleep.
    if (round % 30 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void cancellation() {
  Context context(4, [](void*, Index) { return false; });
  const auto endless = [&] { runtime::parallel_for(context, Index(1) << 40, [](Index, int) {}); };
  expect(throws<runtime::Cancelled>(endless), "a poll stops the loop");
}

Numbers random_table(Index size) {
  Numbers table(size);
  for (Index i = 0; i < size; ++i) table[i] = std::pow(random_unit(1, i), 4);
  return table;
}

// Each table's relevance and encoder.
Numbers solve(const Tables<double>& tables, SolverMethod method, Index clusters, Index sweeps,
              int threads, double alpha = 1) {
  const Numbers betas(tables.count, 5.0);
  std::vector<Path> paths;
  for (Index i = 0; i < tables.count; ++i) paths.push_back({i, i});
  std::vector<Point<double>> points(tables.count);
  const SolverOptions options{alpha, 1e-12, sweeps, clusters, 0};
  Context context(threads);
  baseline::solve_paths<double>(context, {tables, betas.data(), paths.data(), tables.count, options,
                                          method, false, points.data()});
  Numbers found;
  for (const auto& point : points) {
    found.push_back(point.stats.relevance);
    const double* encoder = point.encoder.data();
    found.insert(found.end(), encoder, encoder + tables.n_x * point.n_clusters);
  }
  return found;
}

// Shapes that share out a stack, the trials of a hard clustering, its dynamic programme, the slabs
// of a tall table, and the tiles of a square one.
Numbers kernels(int threads) {
  static const Numbers table = random_table(2048 * 24);
  const double* values = table.data();
  Numbers found(200 * 200 + 160);
  Context context(threads);
  baseline::kl_matrix<double>(context, {values, values, found.data(), 1, 200, 200, 64});
  OnsetStats onset;
  baseline::find_onsets<double>(context, {values, 1, 160, 96}, {1e-13, 8}, &onset, &found[40000]);
  for (const Numbers& part :
       {solve({values, 12, 6, 5}, SolverMethod::accelerated, 6, 500, threads),
        solve({values, 1, 90, 12}, SolverMethod::accelerated, 4, 500, threads, /*alpha=*/0),
        solve({values, 1, 600, 2}, SolverMethod::accelerated, 2, 500, threads, /*alpha=*/0),
        solve({values, 1, 2048, 24}, SolverMethod::textbook, 16, 3, threads),
        solve({values, 1, 160, 96}, SolverMethod::accelerated, 160, 12, threads)}) {
    found.insert(found.end(), part.begin(), part.end());
  }
  return found;
}

}  // namespace

int main() {
  loops();
  on_three_threads(loops);
  cancellation();
  const double known[] = {0.1, 0.4, 0.35, 0.15};
  expect(std::fabs(solve({known, 1, 2, 2}, SolverMethod::accelerated, 2, 1000, 1)[0] - 0.078667) <
             1e-5,
         "the relevance of a known table");
  const Numbers serial = kernels(1);
  const auto threaded = [&] { expect(kernels(4) == serial, "threads give the serial result"); };
  threaded();
  on_three_threads(threaded);
  std::puts("The pool and the threaded kernels passed.");
}
