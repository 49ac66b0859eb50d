// Worker threads for the many short parallel loops of a step.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace heedful {

// The caller works too. Each thread has a share of consecutive tasks, so that it reads on where it
// was, and then helps the others with theirs. Tasks are claimed one at a time, and a loop ends when
// they are done. So a worker that has lost its core holds up one task at most.
class Pool {
 public:
  explicit Pool(int threads);
  ~Pool();

  int threads() const { return int(shares_.size()); }

  // Calls f(task, thread) for each task, and returns when all are done. f must not throw.
  template <typename F>
  void run(int tasks, const F& f) {
    if (tasks == 1 || workers_.empty()) {
      for (int task = 0; task < tasks; ++task) f(task, 0);
    } else if (tasks > 0) {
      auto call = [](const void* g, int task, int thread) {
        (*static_cast<const F*>(g))(task, thread);
      };
      share({call, &f, tasks});
    }
  }

 private:
  struct Loop {
    void (*call)(const void* body, int task, int thread);
    const void* body;
    int tasks;
  };

  struct alignas(64) Share {
    std::atomic<int> unclaimed = 0;
  };

  void share(Loop loop);
  void drain(int thread);
  void work(int thread);
  void stop();

  int share_end(int thread) const { return int(int64_t(loop_.tasks) * (thread + 1) / threads()); }

  std::vector<Share> shares_;
  alignas(64) Loop loop_{};  // read only by a thread that holds one of its tasks
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace heedful
