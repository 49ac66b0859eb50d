// One pass's rows, as heedful_model/backends/batch.py describes them.
#pragma once

#include <cstdint>
#include <vector>

namespace heedful {

struct AttentionCapture {
  std::vector<int32_t> planes;  // [layer, head]; empty if no maps are wanted
  int layers = 0, heads = 0;
  float share = 1;
  float* out = nullptr;  // [plane, row, key]
};

struct Run {
  int first_row, rows;
  int64_t first_key;
  int keys;
  AttentionCapture capture;
};

// Checked when it is made: the runs cover the rows, and their keys lie within `slots`.
struct Batch {
  std::vector<int32_t> tokens, positions, own_slots;  // [row]
  const int32_t* slots = nullptr;
  int slots_needed = 0;  // one more than the highest that a run names
  std::vector<Run> runs, source_runs;

  int rows() const { return int(tokens.size()); }
};

}  // namespace heedful
