// From the decoder's states to each row's best next tokens.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "matrix.h"

namespace heedful {

// These three are described in heedful_model/backends/batch.py.
enum class Scoring : int32_t { kLogits, kLogprobs, kRenormalized };

struct Query {
  int32_t row, k, forced;
  Scoring scoring;
  int32_t repeated, banned;  // how many of the pass's edits are its own
  double penalty, temperature, top_p, uniform;

  int answers() const { return forced >= 0 || temperature > 0 ? 1 : k; }
};

struct Candidates {
  int ranks;
  std::vector<int32_t> tokens;  // [query, rank]
  std::vector<float> scores, logprobs;
};

// The projection onto the vocabulary. All logits come from the 8-bit matrix; then the few highest,
// which decide the output, are computed again from `exact`, the same weights in float16.
class Output {
 public:
  Output(std::shared_ptr<Matrix> matrix, std::shared_ptr<Table> exact);

  // `states` is [rows, width].
  Candidates choose(const float* states, int rows, int width, std::span<const Query>,
                    std::span<const int32_t> edits) const;

  Runtime& runtime() const { return matrix_->runtime; }

 private:
  void check(const Query&, int rows) const;
  void choose_one(const float* state, float* logits, const Query&, const int32_t* edits,
                  float* scratch, Candidates& out, size_t first) const;

  std::shared_ptr<Matrix> matrix_;
  std::shared_ptr<Table> exact_;
};

}  // namespace heedful
