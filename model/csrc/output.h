// From the decoder's states to each row's best next tokens.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "matrix.h"

namespace heedful {

// These three are described in heedful_model/backends/batch.py.
enum class Scoring { kLogits, kLogprobs, kRenormalized };

struct Query {
  int row, k, forced;
  std::vector<int32_t> banned, repeated;
  float penalty;
  Scoring scoring;
};

struct Candidates {
  std::vector<int32_t> tokens;
  std::vector<float> scores, logprobs;
};

// The projection onto the vocabulary. All logits come from the 8-bit matrix; then the few highest,
// which decide the output, are computed again from `exact`, the same weights in float16.
class Output {
 public:
  Output(std::shared_ptr<Matrix> matrix, std::shared_ptr<Table> exact);

  // `states` is [rows, width].
  Candidates choose(const float* states, int rows, int width, std::span<const Query>) const;

  Runtime& runtime() const { return matrix_->runtime; }

 private:
  void check(const Query&, int rows) const;
  void choose_one(const float* state, float* logits, const Query&, float* scratch, Candidates& out,
                  size_t first) const;

  std::shared_ptr<Matrix> matrix_;
  std::shared_ptr<Table> exact_;
};

}  // namespace heedful
