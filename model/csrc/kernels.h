// The kernels that are compiled once per instruction set, as a table of functions.
// They run on one thread, allocate nothing and trust their arguments.
#pragma once

#include <cstddef>
#include <cstdint>

namespace heedful {

using Half = uint16_t;  // IEEE binary16

constexpr int kMaxLanes = 16;  // floats in the widest vector; scratch rows are padded to it
constexpr int kBlock = 32;     // activations that share one scale

constexpr int ceil_div(int n, int unit) { return (n + unit - 1) / unit; }
constexpr int round_up(int n, int unit) { return ceil_div(n, unit) * unit; }

// kBlock activations in 8 bits: value = code · multiplier · (the row's unit). The multiplier is
// an integer so that a whole row's product is one exact 32-bit sum, whatever tile computes it.
struct Block {
  int8_t codes[kBlock];
  int32_t start;       // what a sum starts from, to cancel the offset of unsigned weights
  int32_t multiplier;  // both are in the form that the instruction set broadcasts
};

enum class Activation { kNone, kRelu, kGelu, kGeluTanh, kSilu };

// A panel is a few columns of Wᵀ, in the order in which a tile reads them: their codes, as
// [block, kBlock / 4, column, 4], then their scales, then their biases.
constexpr size_t panel_bytes(int columns, int blocks) {
  return columns * (size_t(blocks) * kBlock + 2 * sizeof(float));
}

// How weights are fetched from memory. Which is fastest depends on the CPU.
enum class Prefetch {
  kNear,  // a little ahead, into L1
  kFar,   // a page ahead, into L2, which can have more misses in flight
  kOnce,  // past the caches, so that one row's step does not evict all else
};

// out = activation(x Wᵀ + bias) · times + plus
struct Product {
  const Block* x;      // [row, block]
  const float* units;  // [row]
  int blocks;
  const uint8_t* panels;
  int columns;
  Prefetch prefetch;
  Activation activation;
  const float* times;  // [row, column], or null
  const float* plus;   // likewise
  float* out;          // [row, column]
};

// What is added to the score of a key at `offset` from its query.
struct PositionBias {
  const float* centre = nullptr;  // the entry for offset 0, or null for no bias
  int reach = 0;                  // offsets are clamped to ±reach
};

// One layer's head in the key-value cache, which comes in pages of [layer, head, slot, K or V,
// width]. So a head's neighbouring slots are one stream, and low slots need only low memory.
struct Plane {
  static constexpr int kPageSlots = 64;
  Half* first;
  size_t page_stride;

  [[gnu::always_inline]] Half* entry(uint32_t slot, int width) const {
    return first + slot / kPageSlots * page_stride + slot % kPageSlots * 2 * width;
  }
};

// One head of a few queries, over keys and values in the cache.
struct CachedAttention {
  static constexpr int kMaxRows = 4;
  int rows, keys;
  int width;             // d_k, padded with zeros to kMaxLanes
  const float* queries;  // [row, width], already scaled
  Plane cache;
  Plane next;            // the head that this thread takes next, to prefetch; or none
  bool prefetched;       // whether this head was the last call's next
  const int32_t* slots;  // [key]
  PositionBias bias;     // for one query, whose own key is the last
  float* weights;        // out: [row, keys rounded up to kMaxLanes]
  float* out;            // [row, width]
};

// One head of `Kernels::query_tile` consecutive queries, over their whole sequence.
struct TileAttention {
  int keys, width;
  const float* queries;  // [width, query], already scaled
  const float* k;        // [key, width]
  const float* v;        // [key, width]
  const float* bias;     // that of a key and a query is bias[query - key]; or null
  float* weights;        // out: [key, query], to be multiplied by `norms`
  float* norms;          // out: [query]
  float* out;            // [width, query]
};

struct Kernels {
  const char* isa;
  int panel;       // columns in a panel of packed weights
  int row_tile;    // rows that `multiply` takes at a time
  int query_tile;  // queries in a TileAttention

  // Quantizes one row of W into `column` of a panel.
  void (*pack)(const float* weights, int n, float bias, uint8_t* panel, int column);
  // Quantizes one row of activations, and returns its unit: NaN unless they are finite.
  float (*quantize)(const float* x, int n, Block* out);
  void (*multiply)(const Product&, int row_begin, int row_end, int panel_begin, int panel_end);

  void (*attend_cached)(const CachedAttention&);
  void (*attend_tile)(const TileAttention&);

  // Layer norm, or RMS norm if `bias` is null.
  void (*normalize)(const float* x, int n, const float* weight, const float* bias, float epsilon,
                    float* out);
  void (*to_halves)(const float* x, int n, Half* out);
  void (*to_floats)(const Half* x, int n, float* out);
  float (*dot)(const float* x, const Half* y, int n);
  // Subtracts the log-sum-exp and returns it. It is finite only if no value is NaN or +inf.
  float (*log_softmax)(float* x, int n);
  // The first index from `begin` on whose value is above `threshold`, or else n.
  int (*find_above)(const float* x, int begin, int n, float threshold);

  // Does nothing but 8-bit multiply-adds in registers, and returns how many: the CPU's peak.
  int64_t (*spin)(int64_t rounds);
};

extern const Kernels kAvx2Kernels, kAvx512BwKernels, kAvx512VnniKernels, kNeonKernels;

}  // namespace heedful
