#include "pool.h"

#include <chrono>

namespace heedful {
namespace {

// Long enough to bridge the Python between two steps. After that, an idle server is asleep.
constexpr std::chrono::microseconds kSpinTime(500);

// Polls for a few microseconds, and then offers the core to others, such as gRPC's threads.
template <typename F>
bool poll(F ready) {
  for (int i = 0; i < 256; ++i) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

Pool::Pool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers_.emplace_back(&Pool::work, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

Pool::~Pool() { stop(); }

void Pool::stop() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void Pool::share(Loop loop) {
  loop_ = loop;
  unfinished_.store(loop.tasks, std::memory_order_relaxed);
  for (int thread = threads() - 1; thread >= 0; --thread)
    shares_[thread].unclaimed = share_end(thread) - share_end(thread - 1);
  if (sleepers_ > 0) {
    // A worker holds the mutex from its last look at its share until it is really waiting.
    mutex_.lock();
    mutex_.unlock();
    wake_.notify_all();
  }
  drain(0);
  while (!poll([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void Pool::drain(int thread) {
  int done = 0;
  for (int turn = 0; turn < threads(); ++turn) {
    const int owner = (thread + turn) % threads();
    std::atomic<int>& unclaimed = shares_[owner].unclaimed;
    for (int left = unclaimed; left > 0;) {
      if (!unclaimed.compare_exchange_weak(left, left - 1)) continue;
      loop_.call(loop_.body, share_end(owner) - left, thread);
      ++done;
      left = unclaimed;
    }
  }
  if (done) unfinished_.fetch_sub(done, std::memory_order_release);
}

void Pool::work(int thread) {
  using Clock = std::chrono::steady_clock;
  auto wanted = [&] { return shares_[thread].unclaimed > 0 || stopping_; };
  while (!stopping_) {
    drain(thread);
    const auto bedtime = Clock::now() + kSpinTime;
    while (!poll(wanted)) {
      if (Clock::now() < bedtime) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wake_.wait(lock, wanted);
      --sleepers_;
      break;
    }
  }
}

}  // namespace heedful
