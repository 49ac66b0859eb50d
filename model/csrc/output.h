// From the decoder's states to each row's best next tokens.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "logits.h"
#include "program.h"

namespace heedful {

// The projection onto the vocabulary. In int8 it screens: logits come from 4-bit weights, and the
// few highest, which decide the output, are computed again from `exact`, the weights in float16.
// A query that wants many candidates starts from 8-bit weights instead. Which way a query goes
// depends on nothing else in its batch.
class Output {
 public:
  // `exact` is needed only in int8. `cap` is the soft cap of the logits, or 0.
  Output(Runtime&, const Weights&, std::shared_ptr<Table> exact, float cap);

  // Runs the decoder on the batch, and answers the queries from its states.
  Candidates decode(Program& decoder, const Batch&, std::span<const Query>, Ids edits) const;

 private:
  struct Job;

  Runtime& runtime() const { return whole_.runtime; }
  void check(const Query&, int rows) const;
  const Matrix& matrix_for(const Query&) const;
  void run(const Matrix&, std::span<const Job>, size_t scratch_floats) const;
  void rescore(const Job&, Ids tokens, Logits&) const;
  void list_alternatives(const Job&, const Logits&, Ids shortlist, float total) const;
  void answer(const Job&, Logits&, float* scratch) const;

  Matrix whole_;
  float cap_;
  std::optional<Matrix> screen_;
  std::shared_ptr<Table> exact_;
};

}  // namespace heedful
