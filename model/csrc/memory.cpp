#include "memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace heedful {

std::shared_ptr<std::byte> map_pages(size_t bytes) {
  if (kSanitized) return {static_cast<std::byte*>(std::calloc(bytes, 1)), std::free};

  constexpr size_t kHugePage = 2 << 20;
  const size_t size = bytes + kHugePage;
  void* base = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) throw std::bad_alloc();
  std::byte* aligned =
      static_cast<std::byte*>(base) + -reinterpret_cast<uintptr_t>(base) % kHugePage;
#ifdef MADV_HUGEPAGE
  madvise(aligned, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {aligned, [base, size](std::byte*) { munmap(base, size); }};
}

std::shared_ptr<std::byte> Arena::take(size_t bytes) {
  if (kSanitized) return map_pages(bytes);

  constexpr size_t kChunk = 64 << 20, kCacheLine = 64;
  bytes += -bytes % kCacheLine;
  if (used_ + bytes > size_) {
    chunk_ = map_pages(std::max(bytes, kChunk));
    size_ = std::max(bytes, kChunk);
    used_ = 0;
  }
  used_ += bytes;
  return {chunk_, chunk_.get() + used_ - bytes};
}

}  // namespace heedful
