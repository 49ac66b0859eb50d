// What goes into one pass and what comes out, as heedful_model/backends/batch.py describes them.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace heedful {

using Ids = std::span<const int32_t>;               // of tokens, or of slots
using HeadList = std::vector<std::pair<int, int>>;  // the layer and the number of each

// A mask has one bit for each token.
constexpr int mask_words(int vocab_size) { return (vocab_size + 31) / 32; }
inline bool allows(Ids mask, int32_t token) { return mask[token / 32] >> (token % 32) & 1; }

struct CaptureLayout {
  std::vector<int32_t> plane_of;  // [layer, head]
  int layers, heads;
  float share;
  int planes;
};

struct AttentionCapture {
  CaptureLayout layout{};
  float* out = nullptr;  // [plane, row, key], or null if no weights are wanted
};

struct Run {
  int first_row, rows;
  int64_t first_key;
  int keys;
  AttentionCapture capture;
  HeadList masked_heads;
};

struct Batch {
  std::vector<int32_t> tokens, positions, own_slots;  // [row]
  std::vector<int64_t> adapters;                      // [row]: its adapter's number, or 0
  std::vector<int32_t> slots;
  std::vector<Run> runs, source_runs;

  int rows() const { return int(tokens.size()); }

  void reserve(size_t rows, size_t keys) {
    for (auto* by_row : {&tokens, &positions, &own_slots}) by_row->reserve(rows);
    for (auto* by_run : {&runs, &source_runs}) by_run->reserve(rows);
    adapters.reserve(rows);
    slots.reserve(keys);
  }

  // Adds the last tokens of a sequence that has one slot in `keys` for each of its tokens.
  void add(Ids last, Ids keys, AttentionCapture capture, const HeadList& masked, int64_t adapter) {
    runs.push_back(
        {rows(), int(last.size()), list(keys), int(keys.size()), std::move(capture), masked});
    for (size_t position = keys.size() - last.size(); int32_t token : last) {
      tokens.push_back(token);
      adapters.push_back(adapter);
      positions.push_back(int32_t(position));
      own_slots.push_back(keys[position++]);
    }
  }

  // Names the cached source of the next `count` rows that have none.
  void add_source(int count, Ids keys, AttentionCapture capture, const HeadList& masked) {
    source_runs.push_back(
        {rows_with_sources(), count, list(keys), int(keys.size()), std::move(capture), masked});
  }

  int rows_with_sources() const {
    return source_runs.empty() ? 0 : source_runs.back().first_row + source_runs.back().rows;
  }

 private:
  int64_t list(Ids keys) {
    slots.insert(slots.end(), keys.begin(), keys.end());
    return std::ssize(slots) - std::ssize(keys);
  }
};

enum class Scoring : int32_t { kLogits, kLogprobs, kRenormalized };

struct Query {
  int32_t row, k = 1, forced = -1;
  Scoring scoring = Scoring::kLogits;
  int32_t repeated = 0, banned = 0, mask = 0;  // how many of the pass's edits are its own
  int32_t alternatives = 0;
  double penalty = 1, temperature = 0, top_p = 1, uniform = 0;

  int answers() const { return forced >= 0 || temperature > 0 ? 1 : k; }
  size_t edits() const { return size_t(repeated) + banned + mask; }
};

struct Candidates {
  Candidates(size_t queries, int ranks)
      : ranks(ranks),
        tokens(queries * ranks),
        scores(queries * ranks, -INFINITY),
        logprobs(queries * ranks) {}

  int ranks;
  std::vector<int32_t> tokens;  // [query, rank]
  std::vector<float> scores, logprobs;
};

}  // namespace heedful
