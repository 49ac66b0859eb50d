// From the decoder's states to each row's best next tokens.
#pragma once

#include <memory>
#include <optional>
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

// The projection onto the vocabulary. In int8 it screens: logits come from 4-bit weights, and the
// few highest, which decide the output, are computed again from `exact`, the weights in float16.
// A query that wants many candidates starts from 8-bit weights instead. Which way a query goes
// depends on nothing else in its batch.
class Output {
 public:
  // `exact` is needed only in int8.
  Output(Runtime&, const Weights&, std::shared_ptr<Table> exact);

  // `states` is [rows, width].
  Candidates choose(const float* states, int rows, int width, std::span<const Query>,
                    std::span<const int32_t> edits) const;

  Runtime& runtime() const { return whole_.runtime; }

 private:
  struct Job;

  void check(const Query&, int rows) const;
  const Matrix& matrix_for(const Query&) const;
  void run(const Matrix&, std::span<const Job>, size_t scratch_floats) const;
  void rescore(const Job&, std::span<const int32_t> tokens, float* logits) const;
  void answer(const Job&, float* logits, float* scratch) const;

  Matrix whole_;
  std::optional<Matrix> screen_;
  std::shared_ptr<Table> exact_;
};

}  // namespace heedful
