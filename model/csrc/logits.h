// One row of logits, with a summary of each chunk. Those spare most passes over the row.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <span>
#include <vector>

#include "batch.h"
#include "kernels.h"

namespace heedful {

// Fills `best` with those of `tokens` whose values are highest, in order. Of equal ones, the lowest
// token wins.
inline void pick_best(const float* values, Ids tokens, std::span<int32_t> best) {
  constexpr size_t kFew = 96;
  if (tokens.size() > kFew) {
    std::ranges::partial_sort_copy(tokens, best, [&](int32_t a, int32_t b) {
      return values[a] > values[b] || (values[a] == values[b] && a < b);
    });
    return;
  }
  // For a few, counting those that beat each is several times as fast, since it never branches.
  float own[kFew];
  int32_t ranked[kFew] = {};
  std::ranges::transform(tokens, own, [&](int32_t token) { return values[token]; });
  for (size_t i = 0; i < tokens.size(); ++i) {
    int rank = 0;
    for (size_t j = 0; j < tokens.size(); ++j)
      rank += (own[j] > own[i]) | ((own[j] == own[i]) & (tokens[j] < tokens[i]));
    ranked[rank] = tokens[i];
  }
  std::copy_n(ranked, best.size(), best.begin());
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

  // Sets the tokens that the mask does not allow to -inf.
  void keep(Ids mask) {
    for (int chunk = 0; chunk < std::ssize(summaries_); ++chunk) {
      const int first = chunk * kSummarized;
      for (int token = first; token < end(chunk); ++token)
        values[token] = allows(mask, token) ? values[token] : -INFINITY;
      summaries_[chunk] = kernels_.summarize(values + first, end(chunk) - first);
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
    const float bound = std::max(-FLT_MAX, kernels_.bound_top(values, size, int(best.size())));
    std::vector<int32_t> reaching;
    reaching.reserve(2 * best.size());
    for (int chunk = 0; chunk < std::ssize(summaries_); ++chunk) {
      if (summaries_[chunk].peak < bound) continue;
      int32_t found[kSummarized];
      const int count =
          kernels_.list_reaching(values, chunk * kSummarized, end(chunk), bound, found);
      reaching.insert(reaching.end(), found, found + count);
    }
    for (int32_t token = 0; reaching.size() < best.size(); ++token) {  // A mask may leave few.
      if (values[token] == -INFINITY) reaching.push_back(token);
    }
    pick_best(values, reaching, best);
  }

  float* const values;
  const int size;

 private:
  int end(int chunk) const { return std::min(size, (chunk + 1) * kSummarized); }

  const Kernels& kernels_;
  std::vector<Summary> summaries_;
};

}  // namespace heedful
