// The matrix product: walks panels and rows with a format's tiles, and finishes their totals.
#pragma once

#include "activations.h"
#include "panels.h"

namespace heedful {
namespace {

// Turns a tile's totals into `columns` outputs for each of its rows. Meanwhile it fetches what lies
// `ahead` of them, for the next panel.
template <typename Tiles, Activation A, typename Count>
inline void finish(const Product& p, const typename Tiles::Total (*totals)[kTileVectors],
                   const float* scales, int row, int rows, int column, Count columns, int ahead) {
  const std::byte* x = p.x + row * p.row_bytes;
  size_t first = size_t(row) * p.columns + column;
  for (int r = 0; r < rows; ++r, x += p.row_bytes, first += p.columns) {
    const Floats unit = splat(head_of(x).unit);
    for_vectors(columns, [&](int i, auto count) {
      const Floats total = Tiles::to_floats(totals[r][i / kLanes]);
      Floats y = activate(fma(total, load(scales + i) * unit, load(scales + kPanel + i)), A);
      if (p.times) y *= load(p.times + first + i, count);
      if (p.plus) {
        y += load(p.plus + first + i, count);
        __builtin_prefetch(p.plus + first + i + ahead, 0, 2);
      }
      store(y, p.out + first + i, count);
      __builtin_prefetch(p.out + first + i + ahead, 1);
    });
  }
}

// Rows that skip most steps still read the whole panel between them, if there are this many.
constexpr int kRowsThatCover = 8;

// The totals of `rows` sparse rows with a panel. Each first fetches `share` bytes from `next` on,
// or with no share, the steps that it will read there.
template <typename Tiles>
inline void run_sparse(const Product& p, const std::byte* x, int rows, const uint8_t* panel,
                       const uint8_t* next, size_t share,
                       typename Tiles::Total (*totals)[kTileVectors]) {
  for (int r = 0; r < rows; ++r) {
    const std::byte* row = x + r * p.row_bytes;
    prefetch_bytes(next + r * share, share);
    if (next && !share) prefetch_listed<Tiles::kStep, Tiles::kStepBytes>(row, p.blocks, next);
    Tiles::sparse(row, p.blocks, panel, totals[r]);
  }
}

// The same for dense rows. `turn` counts the earlier tiles that have read the panel, and `next` is
// the panel that follows, or null.
template <typename Tiles>
inline void run_dense(const Product& p, const std::byte* x, int rows, int turn, Prefetch how,
                      const uint8_t* panel, const uint8_t* next,
                      typename Tiles::Total (*totals)[kTileVectors]) {
  // Tiles that find this panel in the cache leave the memory free to bring the next.
  const bool fetches = next && turn >= 1 && turn <= kNextParts;
  const uint8_t* part = fetches ? next + (turn - 1) * ((next - panel) / kNextParts) : nullptr;
  with_constant<Tiles::kRows>(rows, [&](auto count) {
    using enum Prefetch;
    constexpr int n = count;
    static constexpr decltype(&Tiles::template dense<n, kNear>) tiles[] = {
        Tiles::template dense<n, kNear>, Tiles::template dense<n, kFar>,
        Tiles::template dense<n, kOnce>, Tiles::template dense<n, kNone>};
    tiles[int(turn ? kNone : how)](p, x, panel, part, totals);
  });
}

template <typename Tiles>
void multiply(const Product& product, int row_begin, int row_end, int panel_begin, int panel_end) {
  const Product p = product;  // a copy, which stores to `out` cannot alias
  constexpr int kRows = Tiles::kRows;
  // Only a panel's first tile reads it from memory, and later ones must find it in the cache.
  const int count = row_end - row_begin;
  const bool reread = count > kRows;
  const Prefetch how = reread && p.prefetch == Prefetch::kOnce ? Prefetch::kNear : p.prefetch;
  const size_t bytes = panel_bytes(kPanel, p.blocks, Tiles::kBits);
  const bool fetches_sparse = p.sparse && count >= kRowsThatCover;
  if (fetches_sparse) prefetch_bytes(p.panels + panel_begin * bytes, bytes);
  for (int index = panel_begin; index < panel_end; ++index) {
    const int column = index * kPanel;
    const uint8_t* panel = p.panels + index * bytes;
    // After this task's last panel, the thread most likely goes on to the next task's first.
    const uint8_t* next = column + kPanel < p.columns ? panel + bytes : nullptr;
    const auto* scales = reinterpret_cast<const float*>(panel + bytes) - 2 * kPanel;
    for (int row = row_begin, turn = 0; row < row_end; row += kRows, ++turn) {
      const int rows = row_end - row < kRows ? row_end - row : kRows;
      typename Tiles::Total totals[kRows][kTileVectors];
      const std::byte* x = p.x + row * p.row_bytes;
      if (p.sparse) {
        const size_t share = next && fetches_sparse ? bytes / count : 0;
        run_sparse<Tiles>(p, x, rows, panel, next + (row - row_begin) * share, share, totals);
      } else {
        run_dense<Tiles>(product, x, rows, turn, how, panel, next, totals);
      }
      with_constant<kActivations>(int(p.activation) + 1, [&](auto number) {
        constexpr auto kind = Activation(number - 1);
        if (column + kPanel <= p.columns) {
          finish<Tiles, kind>(p, totals, scales, row, rows, column, Constant<kPanel>(),
                              next ? kPanel : 0);
        } else {
          finish<Tiles, kind>(p, totals, scales, row, rows, column, p.columns - column, 0);
        }
      });
    }
  }
}

template <typename Tiles>
constexpr ProductKernels kProduct = {
    .bits = Tiles::kBits,
    .row_tile = Tiles::kRows,
    .step = Tiles::kStep,
    .sparse_cost = Tiles::kSparseCost,
    .holds = Tiles::holds,
    .pack = Tiles::pack,
    .row_bytes = row_bytes<Tiles::kStep>,
    .stage = Tiles::stage,
    .list_nonzero = list_nonzero<Tiles::kStep>,
    .multiply = multiply<Tiles>,
};

}  // namespace
}  // namespace heedful
