// The key-value cache, and multi-head attention split into tasks. Callers check the slots.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "batch.h"
#include "runtime.h"

namespace heedful {

// How many keys a query sees on each side of its own.
struct Window {
  static constexpr int kAll = 1 << 30;
  int before = kAll, after = kAll;

  // Of the keys that the query at this position sees.
  int first(int position) const { return std::max(0, position - before); }
  int end(int position, int keys) const { return std::min(keys, position + after + 1); }
};

// The attention heads of one sublayer.
struct Heads {
  int layer, count, d_k;
  float scale;
  std::vector<float> bias;  // [head, 2·reach + 1], or empty
  int group;                // how many of them share one K and V
  float cap;                // the soft cap of the scores, or 0
  Window window;
  bool merged;  // whether a decoder's row also attends to its source, in the same softmax

  int kv_count() const { return count / group; }
  int width() const { return count * d_k; }
  int kv_width() const { return kv_count() * d_k; }
  int qkv_width() const { return width() + 2 * kv_width(); }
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
// those of its window up to its own.
void attend_cached(Runtime&, const Heads&, const Cache&, const Batch&, std::span<const Run>,
                   bool causal, const float* q, int stride, float* out);

// Zeroes the part of `out` that each run's masked heads have written.
void mask_heads(const Heads&, std::span<const Run>, float* out);

// One of `count` equal shares of the encoder's attention.
struct Part {
  int index = 0, count = 1;
};

// Attends from each row of [Q K V] to the rows of its run in its window. All parts together fill
// `out`.
void attend_packed(Runtime&, const Heads&, const Batch&, Part, const float* qkv, float* out);

}  // namespace heedful
