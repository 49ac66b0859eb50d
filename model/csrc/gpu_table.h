// A pass as one array of integers for a GPU, as heedful_model/backends/cuda/table.py describes it.
#pragma once

#include <bit>
#include <cstring>
#include <map>

#include "batch.h"
#include "require.h"

namespace heedful {

class GpuTable {
 public:
  // Queries that the kernel leaves to torch, and where they are in `lists`.
  struct Leftover {
    std::vector<int64_t> queries;
    int64_t start = 0;
    int k = 0;
    bool draws = false;
  };

  // Of an encoder pass. The batch must outlive the table.
  GpuTable(const Batch& batch, int tile_rows) : batch_(batch) {
    for (const Run& run : batch.runs) add_tiles(run, run.first_row, tile_rows, tiles_);
  }

  // Of a decoder pass. A row has a tile of its own for its past, and so needs no mask.
  GpuTable(const Batch& batch, int source_tile_rows, std::span<const Query> queries, Ids edits,
           int vocab_size, int most_picks)
      : batch_(batch), slots_(batch.slots) {
    add_asks(queries, edits, vocab_size, most_picks);
    tiles_.reserve(batch.rows());
    for (const Run& run : batch.runs) add_tiles(run, run.first_key, 1, tiles_);
    for (Tile& tile : tiles_) tile.keys = tile.position + 1;
    for (const Run& run : batch.source_runs)
      add_tiles(run, run.first_key, source_tile_rows, source_tiles_);
    for (int64_t index = 0; const Tile& source : source_tiles_) {
      for (int row = 0; row < source.rows; ++row)
        tiles_[source.first_row + row].source_tile = index;
      ++index;
    }
  }

  size_t queries() const { return asks_.size(); }
  size_t size() const { return std::max(batch_.tokens.size(), queries()); }
  size_t length(size_t size) const { return kRowWidth * size + lists_length(); }
  int64_t out_length() const { return out_length_; }
  bool has_captures() const { return !captures_.empty(); }
  const std::map<int, Leftover>& leftovers() const { return leftovers_; }

  void pack(std::span<int64_t> packed, size_t rows, int64_t spare_slot) const {
    require(rows >= size() && packed.size() == length(rows), "the table does not fit the array");
    int64_t* at = packed.data();
    auto column = [&](const auto& values, int64_t padding) {
      at = std::fill_n(std::ranges::copy(values, at).out, rows - values.size(), padding);
    };
    auto records = [&]<typename Record>(const std::vector<Record>& values) {
      constexpr size_t kFields = sizeof(Record) / sizeof(int64_t);
      if (!values.empty()) std::memcpy(at, values.data(), values.size() * sizeof(Record));
      at = std::fill_n(at + values.size() * kFields, (rows - values.size()) * kFields, 0);
    };
    column(batch_.tokens, 0);
    column(batch_.positions, 0);
    column(batch_.own_slots, spare_slot);
    column(batch_.adapters, 0);
    column(asked_rows_, 0);
    records(tiles_);
    records(source_tiles_);
    records(asks_);
    std::ranges::copy(listed_, std::ranges::copy(slots_, at).out);
  }

  // Also adds the attention weights to the batch's captures.
  Candidates unpack(std::span<const float> out) const {
    require(std::ssize(out) == out_length_, "the answers do not match the table");
    for (const auto& [start, captured] : captures_)
      std::ranges::transform(captured, out.subspan(start), captured.begin(), std::plus());
    Candidates found(query_count_, ranks_);
    const float* triple = out.data();
    for (size_t ask = 0; const auto& [first, count] : answers_) {
      const bool are_alternatives = ask++ >= query_count_;
      for (size_t i = first; i < first + count; ++i, triple += 3) {
        found.tokens[i] = int32_t(triple[0]);
        found.scores[i] = are_alternatives ? -INFINITY : triple[1];
        found.logprobs[i] = triple[2];
      }
    }
    return found;
  }

 private:
  struct Tile {
    int64_t rows, first_row, keys, first_key, position, capture, capture_row;
    int64_t masked_heads, masked_count, source_tile = 0;
  };
  struct Ask {
    int64_t edits, repeated, banned;
    double penalty;
    int64_t scoring, picks, forced, start, k;
    double temperature, top_p, uniform;
    int64_t mask;
  };
  static constexpr size_t kRowWidth = 5 + (2 * sizeof(Tile) + sizeof(Ask)) / sizeof(int64_t);

  int64_t lists_length() const { return std::ssize(slots_) + std::ssize(listed_); }

  int64_t list(const auto& values) {
    listed_.insert(listed_.end(), std::begin(values), std::end(values));
    return lists_length() - std::ssize(values);
  }

  void add_asks(std::span<const Query> queries, Ids edits, int vocab_size, int most_picks) {
    int64_t first_edit = list(edits);
    asks_.reserve(query_count_ = queries.size());
    for (const Query& query : queries)
      ranks_ = std::max(ranks_, query.answers() + query.alternatives);

    auto add = [&](const Query& query, size_t first_answer) {
      require(query.mask == 0 || query.mask == mask_words(vocab_size), "a mask is misshapen");
      require(query.k > 0, "a query's k is out of range");
      const bool draws = query.temperature > 0 && query.forced < 0;
      const bool is_left = draws || query.answers() > most_picks;
      if (is_left) {
        // Draws from the best few go together, whatever their k. So do those from all tokens.
        Leftover& group = leftovers_[!draws ? query.k : query.k < vocab_size ? -1 : -2];
        group.queries.push_back(std::ssize(asks_));
        group.k = std::max(group.k, query.k);
        group.draws = draws;
      }
      asks_.push_back({first_edit, query.repeated, query.banned, query.penalty,
                       int64_t(query.scoring), is_left ? 0 : query.answers(), query.forced,
                       out_length_, query.k, query.temperature, query.top_p, query.uniform,
                       query.mask});
      asked_rows_.push_back(query.row);
      answers_.emplace_back(first_answer, query.answers());
      first_edit += query.edits();
      out_length_ += 3 * query.answers();
    };
    for (size_t i = 0; i < queries.size(); ++i) add(queries[i], i * ranks_);
    for (size_t i = 0; i < queries.size(); ++i) {
      if (const int count = queries[i].alternatives)
        add({.row = queries[i].row, .k = count}, (i + 1) * ranks_ - count);
    }
    for (auto& [_, group] : leftovers_) group.start = list(group.queries);
  }

  void add_tiles(const Run& run, int64_t first_key, int most_rows, std::vector<Tile>& tiles) {
    const int64_t capture = run.capture.out ? add_watch(run) : -1, masked = lists_length();
    for (const auto& [layer, head] : run.masked_heads) listed_.insert(listed_.end(), {layer, head});
    for (int row = 0; row < run.rows; row += most_rows) {
      tiles.push_back({std::min(most_rows, run.rows - row), run.first_row + row, run.keys,
                       first_key, run.keys - run.rows + row, capture, row, masked,
                       std::ssize(run.masked_heads)});
    }
  }

  int64_t add_watch(const Run& run) {
    const auto& [layout, out] = run.capture;
    const int64_t watch[] = {list(layout.plane_of), std::bit_cast<int64_t>(double(layout.share)),
                             out_length_, run.rows, run.keys};
    const std::span captured(out, size_t(layout.planes) * run.rows * run.keys);
    captures_.emplace_back(out_length_, captured);
    out_length_ += std::ssize(captured);
    return list(watch);
  }

  const Batch& batch_;
  const Ids slots_;              // These begin `lists`,
  std::vector<int64_t> listed_;  // and these follow.
  std::vector<Tile> tiles_, source_tiles_;
  std::vector<Ask> asks_;
  std::vector<int> asked_rows_;
  std::vector<std::pair<size_t, int>>
      answers_;  // of each ask: their place in Candidates, and how many
  size_t query_count_ = 0;
  int ranks_ = 1;
  std::map<int, Leftover> leftovers_;
  std::vector<std::pair<int64_t, std::span<float>>> captures_;  // each with its start in `out`
  int64_t out_length_ = 0;
};

}  // namespace heedful
