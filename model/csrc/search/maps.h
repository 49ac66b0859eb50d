// The attention weights that a hypothesis gathers, a token at a time.
#pragma once

#include <memory>
#include <vector>

#include "../batch.h"

namespace heedful {

// One kind of map. Hypotheses share the rows of their common beginning.
class Map {
 public:
  // Copies a row of a pass, if its run has captured it. Rows of dead beams are then freed.
  void add(const std::vector<Run>& runs, int row, int keys) {
    const Run& run = *--std::ranges::upper_bound(runs, row, {}, &Run::first_row);
    if (!run.capture.out) return;
    auto weights = std::make_shared<Row>();
    weights->reserve(size_t(run.capture.layout.planes) * keys);
    for (size_t plane = 0; plane < size_t(run.capture.layout.planes); ++plane) {
      const float* first = run.capture.out + (plane * run.rows + row - run.first_row) * run.keys;
      weights->insert(weights->end(), first, first + keys);
    }
    rows_.push_back(std::move(weights));
  }

  size_t queries() const { return rows_.size(); }
  void cut_to(size_t queries) { rows_.resize(std::min(queries, rows_.size())); }

  // [plane, query, key]. A row is zero for the keys that came after it.
  std::vector<float> joined(size_t planes, size_t keys) const {
    std::vector<float> whole(planes * queries() * keys);
    for (size_t query = 0; query < queries(); ++query) {
      const Row& row = *rows_[query];
      const size_t seen = row.size() / planes;
      for (size_t plane = 0; plane < planes; ++plane)
        std::copy_n(&row[plane * seen], seen, &whole[(plane * queries() + query) * keys]);
    }
    return whole;
  }

 private:
  using Row = std::vector<float>;  // [plane, key]
  std::vector<std::shared_ptr<const Row>> rows_;
};

}  // namespace heedful
