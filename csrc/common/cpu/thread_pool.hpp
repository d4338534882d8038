// One process-wide thread pool, and the per-call state that lets a long call be stopped.
//
// The pool is rebuilt after fork. A loop runs inline when it is nested or when another call holds
// the pool, so callers must cut work into tasks by shape alone, never by the number of threads:
// that is also what makes results identical for any thread count.
#pragma once

#include <atomic>

#include "common/types.hpp"

namespace ib::runtime {

constexpr int kMaxThreads = 256;

// The limit if one is set, else OMP_NUM_THREADS, else the processors that we may run on.
int default_threads();
// threadpoolctl ends a limit by setting the count from before it, so that count removes the limit.
void set_thread_limit(int threads);

// Thrown by Context::check once the caller has asked to stop.
struct Cancelled {};

// One library call. Create it on the calling thread.
class Context {
 public:
  // Runs on the calling thread about every 50 ms, with the progress so far. False stops the call.
  using Poll = bool (*)(void* user, Index done);

  // threads = 0 means default_threads().
  explicit Context(int threads = 0, Poll poll = nullptr, void* user = nullptr);

  int threads() const { return threads_; }
  void advance(Index steps) { done_.fetch_add(steps, std::memory_order_relaxed); }
  // Both are safe on any thread and cost some 30 ns. parallel_for checks between tasks.
  bool cancelled();
  void check();
  // Whether a poll has stopped the call. It does not poll.
  bool stopped() const { return stop_; }

 private:
  int threads_;
  Poll poll_;
  void* user_;
  const void* owner_;
  double next_poll_ = 0;
  std::atomic<Index> done_{0};
  std::atomic<bool> stop_{false};
};

using TaskFunction = void (*)(const void* body, Index task, int worker);
void run_tasks(Context& context, Index n_tasks, TaskFunction function, const void* body);

// Calls body(task, worker) for every task, handed out in order; worker, which is below both
// context.threads() and n_tasks, picks scratch memory. The first exception is rethrown here. A
// single task runs inline and leaves the pool free for loops inside it. Workers take on the
// caller's FlushSubnormals state.
template <class Body>
void parallel_for(Context& context, Index n_tasks, const Body& body) {
  if (n_tasks == 1) return body(Index(0), 0);
  run_tasks(
      context, n_tasks,
      [](const void* self, Index task, int worker) {
        (*static_cast<const Body*>(self))(task, worker);
      },
      &body);
}

// Treats subnormal numbers as zero while it lives: x86 takes some 150 cycles over each.
class FlushSubnormals {
 public:
  FlushSubnormals();
  ~FlushSubnormals();
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

 private:
  unsigned saved_;
};

}  // namespace ib::runtime
