#include "common/cpu/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace ib::runtime {
namespace {

constexpr double kPollSeconds = 0.05;
// Longer than the serial stretch between two sweeps; waking a sleeper takes about 50 µs.
constexpr double kSpinSeconds = 200e-6;

#ifdef __x86_64__
constexpr unsigned kFlushBits = 0x8040;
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

// Waits for `ready` without sleeping, for a short while. Yields, in case cores are oversubscribed.
template <class Ready>
bool spin_until(const Ready& ready) {
  const double deadline = now() + kSpinSeconds;
  for (int turn = 1; !ready(); ++turn) {
    if (turn % 512) continue;
    if (now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

thread_local char thread_tag;
std::atomic<int> thread_limit{0};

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

  void drain(int worker) {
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
      if (Bed& bed = beds_[worker]; bed.taken) {
        std::lock_guard<std::mutex> lock(bed.mutex);
        bed.wake.notify_one();
      }
    }
    job.drain(0);
    // Wait only for workers that joined: one that is still waking finds no job and goes back.
    job_ = nullptr;
    if (!spin_until([&] { return inside_ == 0; })) {
      while (inside_ > 0) {
        job.context.cancelled();
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      }
    }
    busy_ = false;
    return true;
  }

 private:
  // Each worker sleeps alone, so that a loop wakes only those that it needs.
  struct Bed {
    std::atomic<bool> taken{false};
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
        Bed& bed = beds_[worker];
        std::unique_lock<std::mutex> lock(bed.mutex);
        bed.taken = true;
        bed.wake.wait(lock, called);
        bed.taken = false;
      }
      seen = epoch_;
      ++inside_;
      if (Job* job = job_; job && worker < job->threads) {
        set_float_mode(job->mode);
        job->drain(worker);
      }
      --inside_;
    }
  }

  std::atomic<bool> busy_{false};
  int size_ = 1;
  alignas(64) std::atomic<std::uint64_t> epoch_{0};
  std::atomic<Job*> job_{nullptr};
  std::atomic<int> wanted_{0};
  alignas(64) std::atomic<int> inside_{0};
  alignas(64) Bed beds_[kMaxThreads];
};

// Never destroyed: its detached workers outlive static destructors. A forked child has none of
// those workers and may inherit a locked mutex, so it starts with a new pool.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

int processors() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return int(std::thread::hardware_concurrency());
}

const int environment_threads = [] {
  const char* text = std::getenv("OMP_NUM_THREADS");
  return text ? std::atoi(text) : 0;
}();

}  // namespace

int default_threads() {
  // The affinity mask costs a system call, so a burst of tiny calls shares one reading.
  thread_local double stale_at = 0;
  thread_local int allowed = 1;
  int threads = thread_limit > 0 ? thread_limit.load() : environment_threads;
  if (threads <= 0) {
    if (const double time = now(); time > stale_at) {
      allowed = processors();
      stale_at = time + 1e-3;
    }
    threads = allowed;
  }
  return std::clamp(threads, 1, kMaxThreads);
}

void set_thread_limit(int threads) {
  static std::atomic<int> unlimited;
  if (thread_limit <= 0) unlimited = default_threads();
  thread_limit = threads == unlimited ? 0 : threads;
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
  if (threads <= 1 || !pool->try_run(job)) job.drain(0);
  if (job.error) std::rethrow_exception(job.error);
  context.check();
}

FlushSubnormals::FlushSubnormals() : saved_(float_mode()) { set_float_mode(saved_ | kFlushBits); }
FlushSubnormals::~FlushSubnormals() { set_float_mode(saved_); }

}  // namespace ib::runtime
