// What all models in a process share: the kernels, the threads and the scratch space.
#pragma once

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "kernels.h"
#include "memory.h"
#include "pool.h"
#include "require.h"

namespace heedful {

// In int8, the products are in integers, and embeddings and the cache in float16.
enum class Precision { kInt8, kFloat32 };

struct Adapter;

class Runtime {
 public:
  Runtime(const Kernels& kernels, int threads, Precision precision)
      : kernels(kernels),
        precision(precision),
        storage(precision == Precision::kInt8 ? kernels.halves : kernels.floats),
        pool(threads),
        per_thread_(threads),
        reserved_(threads) {}

  // Calls f(row) for each row, in tasks that are large enough to be worth sharing.
  template <typename F>
  void for_rows(int rows, int width, const F& f) {
    const int chunk = ceil_div(4096, width);
    pool.run(ceil_div(rows, chunk), [&](int task, int) {
      for (int row = task * chunk; row < std::min(rows, (task + 1) * chunk); ++row) f(row);
    });
  }

  // Calls f(task, scratch) for each task, with `floats` of scratch space to itself.
  template <typename F>
  void for_tasks(int tasks, size_t floats, const F& f) {
    for (int i = 0; i < pool.threads(); ++i) reserved_[i] = per_thread_[i].reserve(floats);
    pool.run(tasks, [&](int task, int thread) { f(task, reserved_[thread]); });
  }

  const Kernels& kernels;
  const Precision precision;
  const StorageKernels& storage;
  Pool pool;
  std::mutex mutex;  // held for each call from Python, which runs without the GIL
  std::atomic<Prefetch> prefetch = Prefetch::kNear;
  Arena weights;
  std::unordered_map<int64_t, std::weak_ptr<const Adapter>> adapters;  // by number
  int64_t adapters_added = 0;
  Scratch<float> registers, logits;
  Scratch<std::byte> staged;

 private:
  std::vector<Scratch<float>> per_thread_;
  std::vector<float*> reserved_;
};

}  // namespace heedful
