// softmax(QKᵀ + bias) V, in two shapes: a few queries over the cache, which is bound
// by memory, and a tile of queries over their own sequence, which is bound by arithmetic.
#pragma once

#include "activations.h"

namespace heedful {
namespace {

constexpr int kCommonWidth = 64;  // the d_k of nearly every real model, for which loops unroll

// In place, over n values padded to whole vectors.
inline void softmax(float* x, int n) {
  const int padded = round_up(n, kLanes);
  for (int i = n; i < padded; ++i) x[i] = -INFINITY;
  Floats most = load(x), total{};
  for (int i = kLanes; i < padded; i += kLanes) most = max(most, load(x + i));
  const float shift = largest(most);
  for (int i = 0; i < padded; i += kLanes) {
    const Floats e = exp_negative(load(x + i) - shift);
    store(e, x + i);
    total += e;
  }
  const float norm = 1 / sum(total);
  for (int i = 0; i < padded; i += kLanes) store(load(x + i) * norm, x + i);
}

// A task reads all its keys and then all its values, a block of slots at a time.
constexpr int kBlockSlots = kMaxLanes;

template <typename T>
struct SlotBlock {
  // Past the last key it repeats that one.
  SlotBlock(const CachedAttention& a, Plane plane, int first)
      : size(a.keys - first < kBlockSlots ? a.keys - first : kBlockSlots) {
    for (int i = 0; i < kBlockSlots; ++i) {
      const int key = first + (i < size ? i : size - 1);
      entries[i] = reinterpret_cast<const T*>(plane.entry(a.slots[key]));
    }
  }

  const T* entries[kBlockSlots];
  int size;
};

// Stays a block ahead of the reading: through a task's keys, its values, and the next task's keys.
// Without the last, a short sentence's task would spend most of its time waiting to begin.
template <typename T>
class Fetcher {
 public:
  Fetcher(const CachedAttention& a, int slot_width) : a_(a), slot_width_(slot_width) {
    next_slot();
    for (int slot = 0; slot < kBlockSlots; ++slot) fetch(slot_width);
  }

  void fetch(int width) {
    for (int i = 0; i < width; i += kLineBytes / sizeof(T)) __builtin_prefetch(at_ + i, 0, 2);
    if ((at_ += width) == end_) next_slot();
  }

 private:
  void next_slot() {
    const int i = slots_++, keys = a_.keys, later = i - 2 * keys;
    const std::byte* entry = i < keys    ? a_.k.entry(a_.slots[i])
                             : later < 0 ? a_.v.entry(a_.slots[i - keys])
                                         : a_.next_k.entry(a_.next_slots[later % a_.next_keys]);
    at_ = reinterpret_cast<const T*>(entry), end_ = at_ + slot_width_;
  }

  const CachedAttention& a_;
  const int slot_width_;
  int slots_ = 0;
  const T *at_, *end_;
};

// scores[row · stride + slot] = queries[row] · K[slot], for the head at `offset`
template <int Rows, typename T, typename Width>
inline void score_block(const float* queries, const SlotBlock<T>& k, Fetcher<T>& ahead, int offset,
                        Width width, float* scores, int stride) {
  for (int first = 0; first < k.size; first += kLanes) {
    Floats products[Rows][kLanes];
    for (int slot = 0; slot < kLanes; ++slot) {
      if (first + slot < k.size) ahead.fetch(width);
      Floats totals[Rows] = {};
      for (int i = 0; i < width; i += kLanes) {
        const Floats part = load(k.entries[first + slot] + offset + i, Constant<kLanes>());
        HEEDFUL_UNROLL
        for (int r = 0; r < Rows; ++r)
          totals[r] = fma(load(queries + r * width + i), part, totals[r]);
      }
      HEEDFUL_UNROLL
      for (int r = 0; r < Rows; ++r) products[r][slot] = totals[r];
    }
    for (int r = 0; r < Rows; ++r) store(sums(products[r]), scores + r * stride + first);
  }
}

// out[row] += Σ weights[row · stride + slot] · V[slot], for the head at `offset`
template <int Rows, typename T, typename Width>
inline void mix_block(const float* weights, int stride, const SlotBlock<T>& v, Fetcher<T>& ahead,
                      int offset, Width width, float* out) {
  // As much of the output at a time as fills half of the registers.
  constexpr int kFit = kLanes == 16 ? 4 : Rows > 2 ? 2 : 8 / Rows, kWhole = kCommonWidth / kLanes;
  constexpr int kVectors = std::is_same_v<Width, int> ? 1 : kFit < kWhole ? kFit : kWhole;
  for (int i = 0; i < width; i += kVectors * kLanes) {
    Floats totals[Rows][kVectors];
    HEEDFUL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      HEEDFUL_UNROLL
      for (int j = 0; j < kVectors; ++j) totals[r][j] = load(out + r * width + i + j * kLanes);
    }
    for (int slot = 0; slot < v.size; ++slot) {
      if (i == 0) ahead.fetch(width);
      HEEDFUL_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        const Floats part = load(v.entries[slot] + offset + i + j * kLanes, Constant<kLanes>());
        HEEDFUL_UNROLL
        for (int r = 0; r < Rows; ++r) {
          totals[r][j] = fma(splat(weights[r * stride + slot]), part, totals[r][j]);
        }
      }
    }
    HEEDFUL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      HEEDFUL_UNROLL
      for (int j = 0; j < kVectors; ++j) store(totals[r][j], out + r * width + i + j * kLanes);
    }
  }
}

// Rows share the loads of keys and values, and nothing else: each rounds as it would alone.
template <typename T, int Rows, typename Width>
void attend_rows(const CachedAttention& a, Width width) {
  const int keys = a.keys, stride = round_up(keys, kMaxLanes);
  Fetcher<T> ahead(a, a.heads * width);
  for (int key = 0; key < keys; key += kBlockSlots) {
    const SlotBlock<T> block(a, a.k, key);
    for (int head = 0; head < a.heads; ++head) {
      score_block<Rows>(a.queries + head * Rows * width, block, ahead, head * width, width,
                        a.weights + head * Rows * stride + key, stride);
    }
  }

  for (int row = 0; a.cap && row < a.heads * Rows; ++row)
    soft_cap(a.weights + row * stride, keys, a.cap);
  for (int head = 0; a.bias.centre && head < a.heads; ++head) {
    const float* centre = a.bias.centre + head * (2 * a.bias.reach + 1);
    for (int key = 0, offset = 1 - keys; key < keys; ++key, ++offset) {
      a.weights[head * stride + key] += centre[offset < -a.bias.reach ? -a.bias.reach : offset];
    }
  }
  for (int row = 0; row < a.heads * Rows; ++row) softmax(a.weights + row * stride, keys);

  std::memset(a.out, 0, a.heads * Rows * width * sizeof(float));
  for (int key = 0; key < keys; key += kBlockSlots) {
    const SlotBlock<T> block(a, a.v, key);
    for (int head = 0; head < a.heads; ++head) {
      mix_block<Rows>(a.weights + head * Rows * stride + key, stride, block, ahead, head * width,
                      width, a.out + head * Rows * width);
    }
  }
}

template <typename T>
void attend_cached(const CachedAttention& attention) {
  const CachedAttention a = attention;  // a copy, which the stores cannot alias
  with_constant<CachedAttention::kMaxRows>(a.rows, [&](auto rows) {
    if (a.width == kCommonWidth) return attend_rows<T, rows>(a, Constant<kCommonWidth>());
    attend_rows<T, rows>(a, a.width);
  });
}

// With one query in each lane, both products are the same loop and the softmax needs no shuffles.
constexpr int kQueryVectors = 2, kQueryTile = kQueryVectors * kLanes;

// out[i, query] = Σⱼ a[i·i_stride + j·j_stride] · b[j, query], or with `Adds`, out[i, query] += it
template <bool Adds>
inline void mix(const float* a, int i_count, int i_stride, int j_count, int j_stride,
                const float* b, float* out) {
  constexpr int kMaxRows = 6;
  for (int i = 0; i < i_count; i += kMaxRows) {
    with_constant<kMaxRows>(i_count - i < kMaxRows ? i_count - i : kMaxRows, [&](auto count) {
      constexpr int rows = count;
      Floats sums[rows][kQueryVectors] = {};
      HEEDFUL_UNROLL
      for (int r = 0; Adds && r < rows; ++r) {
        HEEDFUL_UNROLL
        for (int v = 0; v < kQueryVectors; ++v) {
          sums[r][v] = load(out + (i + r) * kQueryTile + v * kLanes);
        }
      }
      const float* factors = a + size_t(i) * i_stride;
      for (int j = 0; j < j_count; ++j, factors += j_stride) {
        Floats lanes[kQueryVectors];
        HEEDFUL_UNROLL
        for (int v = 0; v < kQueryVectors; ++v) lanes[v] = load(b + j * kQueryTile + v * kLanes);
        HEEDFUL_UNROLL
        for (int r = 0; r < rows; ++r) {
          const Floats factor = splat(factors[r * i_stride]);
          HEEDFUL_UNROLL
          for (int v = 0; v < kQueryVectors; ++v) sums[r][v] = fma(factor, lanes[v], sums[r][v]);
        }
      }
      HEEDFUL_UNROLL
      for (int r = 0; r < rows; ++r) {
        HEEDFUL_UNROLL
        for (int v = 0; v < kQueryVectors; ++v) {
          store(sums[r][v], out + (i + r) * kQueryTile + v * kLanes);
        }
      }
    });
  }
}

void attend_tile(const TileAttention& attention) {
  const TileAttention a = attention;
  mix<false>(a.k, a.keys, a.width, a.width, 1, a.queries, a.weights);
  if (a.cap) soft_cap(a.weights, a.keys * kQueryTile, a.cap);

  for (int query = 0; query < kQueryTile; query += kLanes) {
    float* scores = a.weights + query;
    Floats most = splat(-INFINITY), total{};
    for (int key = 0; key < a.keys; ++key) {
      Floats score = load(scores + key * kQueryTile);
      if (a.bias) store(score += load(a.bias + query - key), scores + key * kQueryTile);
      most = max(most, score);
    }
    for (int key = 0; key < a.keys; ++key) {
      const Floats e = exp_negative(load(scores + key * kQueryTile) - most);
      store(e, scores + key * kQueryTile);
      total += e;
    }
    store(1.0f / total, a.norms + query);
  }

  // Values and weights are read again for every few outputs, so take as many as stay in L1.
  constexpr int kKeysAtOnce = 64;
  std::memset(a.out, 0, a.width * kQueryTile * sizeof(float));
  for (int key = 0; key < a.keys; key += kKeysAtOnce) {
    const int keys = a.keys - key < kKeysAtOnce ? a.keys - key : kKeysAtOnce;
    mix<true>(a.v + key * a.width, a.width, 1, keys, a.width, a.weights + key * kQueryTile, a.out);
  }
  for (int i = 0; i < a.width * kQueryTile; i += kLanes) {
    store(load(a.out + i) * load(a.norms + i % kQueryTile), a.out + i);
  }
}

}  // namespace
}  // namespace heedful
