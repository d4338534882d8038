// The thread pool. Workers spin briefly for the next loop, and then sleep until one needs them.
#include "common/cpu/thread_pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include "common/cpu/limits.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace ib::runtime {
namespace {

constexpr double kPollSeconds = 0.05;
// Longer than the serial stretch between two sweeps; waking a sleeper takes about 50 µs.
constexpr double kSpinSeconds = 200e-6;

#ifdef __x86_64__
constexpr unsigned kFlushBits = 0x8040;  // MXCSR's flush-to-zero and denormals-are-zero
unsigned float_mode() { return _mm_getcsr(); }
void set_float_mode(unsigned mode) { _mm_setcsr(mode); }
#else
constexpr unsigned kFlushBits = 0;
unsigned float_mode() { return 0; }
void set_float_mode(unsigned) {}
#endif

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Whether `ready` came true within kSpinSeconds. It yields, in case cores are oversubscribed.
template <class Ready>
bool spin_until(const Ready& ready) {
  constexpr int kTurnsPerYield = 512;
  const double deadline = now() + kSpinSeconds;
  for (int turn = 1; !ready(); ++turn) {
    if (turn % kTurnsPerYield) continue;
    if (now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

thread_local char thread_tag;  // its address identifies the thread
std::atomic<int> thread_limit{0};

// One parallel_for: its tasks are handed out by a shared counter.
struct Job {
  Context& context;
  Index n_tasks;
  int threads;
  TaskFunction function;
  const void* body;
  unsigned mode = float_mode();
  std::atomic<Index> next{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error{};

  void run_share(int worker) {
    try {
      for (Index task; !failed && (task = next++) < n_tasks;) {
        context.check();
        function(body, task, worker);
      }
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
    }
  }
};

class Pool {
 public:
  // False if another loop holds the pool.
  bool try_run(Job& job) {
    if (busy_.load(std::memory_order_relaxed) || busy_.exchange(true)) return false;
    grow(job.threads);
    wanted_ = job.threads;
    job_ = &job;
    ++epoch_;
    for (int worker = 1; worker < job.threads; ++worker) {
      if (Sleeper& sleeper = sleepers_[worker]; sleeper.asleep) {
        std::lock_guard<std::mutex> lock(sleeper.mutex);
        sleeper.wake.notify_one();
      }
    }
    job.run_share(0);
    // Wait only for workers that joined: one that is still waking finds no job and goes back.
    job_ = nullptr;
    if (!spin_until([&] { return working_ == 0; })) {
      while (working_ > 0) {
        job.context.cancelled();
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      }
    }
    busy_ = false;
    return true;
  }

 private:
  // Each worker has its own condition variable, so that a loop wakes only those that it needs.
  struct Sleeper {
    std::atomic<bool> asleep{false};
    std::mutex mutex;
    std::condition_variable wake;
  };

  void grow(int threads) {
    try {
      for (; size_ < threads; ++size_) std::thread(&Pool::work, this, size_).detach();
    } catch (const std::system_error&) {
      // The process may start no more threads; those that exist do all the tasks.
    }
  }

  void work(int worker) {
    for (std::uint64_t seen = 0;;) {
      const auto called = [&] { return epoch_ != seen && worker < wanted_; };
      if (!spin_until(called)) {
        Sleeper& sleeper = sleepers_[worker];
        std::unique_lock<std::mutex> lock(sleeper.mutex);
        sleeper.asleep = true;
        sleeper.wake.wait(lock, called);
        sleeper.asleep = false;
      }
      seen = epoch_;
      ++working_;
      if (Job* job = job_; job && worker < job->threads) {
        set_float_mode(job->mode);
        job->run_share(worker);
      }
      --working_;
    }
  }

  std::atomic<bool> busy_{false};
  int size_ = 1;
  alignas(64) std::atomic<std::uint64_t> epoch_{0};
  std::atomic<Job*> job_{nullptr};
  std::atomic<int> wanted_{0};
  alignas(64) std::atomic<int> working_{0};
  alignas(64) Sleeper sleepers_[kMaxThreads];
};

// Never destroyed: its detached workers outlive static destructors. A forked child has none of
// those workers and may inherit a locked mutex, so it starts with a new pool.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

const int environment_threads = [] {
  const char* text = std::getenv("OMP_NUM_THREADS");
  return text ? std::atoi(text) : 0;
}();

}  // namespace

int default_threads() {
  const int requested = thread_limit > 0 ? thread_limit.load() : environment_threads;
  return std::min(requested > 0 ? requested : processor_limit(), kMaxThreads);
}

void set_thread_limit(int threads) {
  static std::atomic<int> before_limit;
  if (thread_limit <= 0) before_limit = default_threads();
  thread_limit = threads == before_limit ? 0 : threads;
}

Context::Context(int threads, Poll poll, void* user)
    : threads_(threads > 0 ? std::min(threads, kMaxThreads) : default_threads()),
      poll_(poll),
      user_(user),
      owner_(&thread_tag) {}

bool Context::cancelled() {
  if (stop_.load(std::memory_order_relaxed)) return true;
  if (!poll_ || owner_ != &thread_tag) return false;
  const double time = now();
  if (time < next_poll_) return false;
  if (next_poll_ > 0) {
    // The poll runs foreign code, which expects ordinary arithmetic.
    const unsigned mode = float_mode();
    set_float_mode(mode & ~kFlushBits);
    stop_ = !poll_(user_, done_);
    set_float_mode(mode);
  }
  next_poll_ = time + kPollSeconds;
  return stop_;
}

void Context::check() {
  if (cancelled()) throw Cancelled{};
}

void run_tasks(Context& context, Index n_tasks, TaskFunction function, const void* body) {
  const int threads = int(std::min<Index>(context.threads(), n_tasks));
  Job job{context, n_tasks, threads, function, body};
  if (threads <= 1 || !pool->try_run(job)) job.run_share(0);
  if (job.error) std::rethrow_exception(job.error);
  context.check();
}

FlushSubnormals::FlushSubnormals() : saved_(float_mode()) { set_float_mode(saved_ | kFlushBits); }
FlushSubnormals::~FlushSubnormals() { set_float_mode(saved_); }

}  // namespace ib::runtime
