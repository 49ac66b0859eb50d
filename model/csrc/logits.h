// One row of logits, with a summary of each chunk. Most of the row is then never read again.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "batch.h"
#include "kernels.h"

namespace heedful {

// Orders indices by falling value. Of equal ones, the lowest wins.
inline auto by_value(const float* x) {
  return [x](int32_t a, int32_t b) { return x[a] > x[b] || (x[a] == x[b] && a < b); };
}

class Logits {
 public:
  Logits(const Kernels& kernels, float* values, int size, const Summary* summaries)
      : values(values),
        size(size),
        kernels_(kernels),
        summaries_(summaries, summaries + ceil_div(size, kSummarized)) {}

  // A copy whose values are in `space`.
  Logits copy_to(float* space) const {
    std::copy_n(values, size, space);
    return {kernels_, space, size, summaries_.data()};
  }

  // Call it after the values of these tokens have been changed.
  void update(Ids tokens) {
    std::vector<bool> is_done(summaries_.size());
    for (int32_t token : tokens) {
      const int chunk = token / kSummarized, first = chunk * kSummarized;
      if (!is_done[chunk])
        summaries_[chunk] = kernels_.summarize(values + first, end(chunk) - first);
      is_done[chunk] = true;
    }
  }

  // The log-sum-exp of all values. It is NaN if one is NaN or +inf, and -inf if all are.
  float total() const {
    std::vector<float> totals(summaries_.size());
    std::ranges::transform(summaries_, totals.begin(), &Summary::total);
    return kernels_.summarize(totals.data(), int(totals.size())).total;
  }

  // Fills `best` with the tokens of the highest values, in order. No value may be NaN.
  void top(std::span<int32_t> best) const {
    std::vector<int> chunks(summaries_.size());
    std::iota(chunks.begin(), chunks.end(), 0);
    auto peak = [&](int chunk) { return summaries_[chunk].peak; };
    std::ranges::make_heap(chunks, {}, peak);

    // `best` is a heap with its lowest first. It starts full, so that every place gets a token.
    const int count = int(best.size());
    std::iota(best.begin(), best.end(), 0);
    std::ranges::make_heap(best, by_value(values));
    for (; !chunks.empty() && peak(chunks[0]) >= values[best[0]]; chunks.pop_back()) {
      const int stop = end(chunks[0]);
      int token = std::max(count, chunks[0] * kSummarized);
      for (; (token = kernels_.find_at_least(values, token, stop, values[best[0]])) < stop;
           ++token) {
        if (!by_value(values)(token, best[0])) continue;
        std::ranges::pop_heap(best, by_value(values));
        best.back() = token;
        std::ranges::push_heap(best, by_value(values));
      }
      std::ranges::pop_heap(chunks, {}, peak);
    }
    std::ranges::sort_heap(best, by_value(values));
  }

  float* const values;
  const int size;

 private:
  int end(int chunk) const { return std::min(size, (chunk + 1) * kSummarized); }

  const Kernels& kernels_;
  std::vector<Summary> summaries_;
};

}  // namespace heedful
