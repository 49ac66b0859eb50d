// Who holds which slot of a back end's key-value cache.
#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "../batch.h"
#include "../require.h"

namespace heedful {

// Reuses freed slots before new ones, so that memory is touched only as load demands.
class SlotPool {
 public:
  explicit SlotPool(int capacity) : free_(capacity) {}

  // Any thread may ask.
  int free() const { return free_.load(std::memory_order_relaxed); }

 private:
  friend class Slots;

  int32_t take() {
    require(free() > 0, "a slot was taken from a full cache");
    free_.store(free() - 1, std::memory_order_relaxed);
    if (freed_.empty()) {
      freed_.push_back(int32_t(holders_.size()));
      holders_.push_back(0);
    }
    const int32_t slot = freed_.back();
    freed_.pop_back();
    holders_[slot] = 1;
    return slot;
  }

  int32_t share(int32_t slot) {
    ++holders_[slot];
    return slot;
  }

  void release(int32_t slot) {
    if (--holders_[slot]) return;
    freed_.push_back(slot);
    free_.store(free() + 1, std::memory_order_relaxed);
  }

  std::atomic<int> free_;
  std::vector<int32_t> holders_, freed_;
};

// The slots of a sequence's tokens, in order. A copy shares them, so beams copy no keys, and a
// slot is freed when the last list that has it is cut or destroyed. The pool must outlive it.
class Slots {
 public:
  explicit Slots(SlotPool& pool) : pool_(&pool) {}
  Slots(const Slots& other) : pool_(other.pool_) { *this = other; }
  Slots(Slots&&) noexcept = default;
  Slots& operator=(Slots&& other) noexcept {
    std::swap(slots_, other.slots_);
    return *this;
  }
  Slots& operator=(const Slots& other) {  // Beams differ only in their last few slots.
    cut_to(std::ranges::mismatch(slots_, other.slots_).in1 - slots_.begin());
    for (int32_t slot : other.ids().subspan(slots_.size())) slots_.push_back(pool_->share(slot));
    return *this;
  }
  ~Slots() { cut_to(0); }

  Ids ids() const { return slots_; }

  // The new slots are in ascending order, which is the kindest to the hardware's prefetcher.
  void grow_to(size_t size) {
    const size_t before = slots_.size();
    while (slots_.size() < size) slots_.push_back(pool_->take());
    std::sort(slots_.begin() + before, slots_.end());
  }

  void cut_to(size_t size) {
    for (; slots_.size() > size; slots_.pop_back()) pool_->release(slots_.back());
  }

 private:
  SlotPool* const pool_;
  std::vector<int32_t> slots_;
};

}  // namespace heedful
