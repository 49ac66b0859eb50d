// The key-value cache, and multi-head attention split into tasks. Callers check the slots.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "batch.h"
#include "runtime.h"

namespace heedful {

// The attention heads of one sublayer.
struct Heads {
  int layer, count, d_k;
  float scale;
  std::vector<float> bias;  // [head, 2·reach + 1], or empty

  int width() const { return count * d_k; }
  PositionBias bias_of(int head) const;
};

// Keys and values in the runtime's storage, laid out as Plane describes.
class Cache {
 public:
  Cache(const Runtime&, int layers, int heads, int d_k, size_t bytes);

  Plane keys(int layer, int head) const { return plane(layer, head); }
  Plane values(int layer, int head) const { return plane(layer, heads + head); }

  const Runtime& runtime;
  const int layers, heads, d_k, width;
  const size_t key_bytes;  // of one head's K, or of its V
  const int slots;

 private:
  Plane plane(int layer, int index) const;

  const size_t page_bytes_;
  std::shared_ptr<std::byte> data_;
};

// Writes each row's [K V], which starts at kv[row · stride], to the row's own slot.
void write_kv(Runtime&, const Heads&, Cache&, const Batch&, const float* kv, int stride);

// Attends from each row's Q, at q[row · stride], to its run's cached keys: if causal, only to
// those up to its own.
void attend_cached(Runtime&, const Heads&, const Cache&, const Batch&, std::span<const Run>,
                   bool causal, const float* q, int stride, float* out);

// Zeroes the part of `out` that each run's masked heads have written.
void mask_heads(const Heads&, std::span<const Run>, float* out);

// One of `count` equal shares of the encoder's attention.
struct Part {
  int index = 0, count = 1;
};

// Attends from each row of [Q K V] to all rows of its run. All parts together fill `out`.
void attend_packed(Runtime&, const Heads&, const Batch&, Part, const float* qkv, float* out);

}  // namespace heedful
