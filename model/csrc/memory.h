// Memory for weights, the cache and scratch space.
#pragma once

#include <cstddef>
#include <memory>

namespace heedful {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kSanitized = true;  // then each buffer is an exact piece of the guarded heap
#else
constexpr bool kSanitized = false;
#endif

// Zeroed pages that cost nothing until they are touched, and huge ones where the system has them:
// a step streams all weights, and would otherwise miss the TLB every 4 KiB.
std::shared_ptr<std::byte> map_pages(size_t bytes);

// Hands out pieces of large mappings, so that small matrices lie on huge pages too.
class Arena {
 public:
  template <typename T>
  std::shared_ptr<T> allocate(size_t count) {
    return std::reinterpret_pointer_cast<T>(take(count * sizeof(T)));
  }

 private:
  std::shared_ptr<std::byte> take(size_t bytes);

  std::shared_ptr<std::byte> chunk_;
  size_t size_ = 0, used_ = 0;
};

// Space that is reused from call to call, and grows to the largest need so far.
template <typename T>
class Scratch {
 public:
  // The old contents may be lost.
  T* reserve(size_t count) {
    if (count > capacity_) {
      const size_t capacity = kSanitized ? count : 2 * count;
      data_ = map_pages(capacity * sizeof(T));
      capacity_ = capacity;
    }
    return reinterpret_cast<T*>(data_.get());
  }

 private:
  std::shared_ptr<std::byte> data_;
  size_t capacity_ = 0;
};

}  // namespace heedful
