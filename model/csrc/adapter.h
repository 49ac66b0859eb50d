// A LoRA adapter's factors, which the rows that name it add to the base model's products.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "batch.h"
#include "matrix.h"

namespace heedful {

// One module's update, (x Aᵀ) Bᵀ · scale. It goes to a product's outputs from `first_output` on.
struct LowRank {
  // `down` is A, [rank, inputs], and `up` is Bᵀ, [rank, outputs].
  LowRank(const Runtime&, const float* down, const float* up, int rank, int inputs, int outputs,
          int first_output, float scale);

  int rank, inputs, outputs, first_output;
  float scale;
  // In the runtime's storage. They are not in its arena, which could not give them back.
  std::vector<std::byte> down, up;
};

// The modules that one product computes, by their numbers in the network.
struct Sites {
  int first = 0, count = 0;
};

struct Adapter {
  // Rows can name the adapter by its number for as long as the pointer is kept.
  static std::shared_ptr<Adapter> add_to(Runtime&, std::vector<std::optional<LowRank>> by_site);

  int64_t number;
  std::vector<std::optional<LowRank>> by_site;
};

// The adapters of one pass's rows.
class AdaptedRows {
 public:
  AdaptedRows() = default;
  AdaptedRows(const Runtime&, const Batch&);

  // As Matrix::multiply, with each row's updates added before the epilogue. A row with none gets
  // the same bits as it does there.
  void multiply(const Matrix&, Sites, const float* x, float* out, Epilogue, bool has_zeros) const;

 private:
  // A few rows that have the same adapter, or none.
  struct Group {
    const Adapter* adapter;
    int count = 0;
    size_t rows[LowRankProduct::kMaxRows] = {};
  };

  std::vector<std::shared_ptr<const Adapter>> adapters_;
  std::vector<Group> groups_;  // One adapter's lie together, so that its factors stay in the cache.
  int count_ = 0;
};

}  // namespace heedful
