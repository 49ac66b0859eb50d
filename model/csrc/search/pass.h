// One decoder pass: what the back end reads, and which of its rows are whose.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "../batch.h"

namespace heedful {

struct Pass {
  // A search's step. Each live hypothesis in turn has a row, and then one for each drafted token.
  // Steps come first in a pass, and each of their rows has the query of the same number.
  struct Step {
    int64_t number;
    int first_row, drafted;
  };

  // Known tokens of one hypothesis. The last `queries` rows score tokens that have no score yet.
  struct Chunk {
    int64_t number;
    int hypothesis, end_row, first_query, queries;
  };

  // A zeroed capture that lasts as long as the pass, or none if there is no layout.
  AttentionCapture capture(const std::optional<CaptureLayout>& layout, size_t rows, size_t keys) {
    if (!layout) return {};
    return {*layout, captured.emplace_back(layout->planes * rows * keys).data()};
  }

  Batch batch;
  std::vector<Query> queries;
  std::vector<int32_t> edits;
  std::vector<Step> steps;
  std::vector<Chunk> chunks;
  std::vector<std::vector<float>> captured;
  int drafted_rows = 0;
};

}  // namespace heedful
