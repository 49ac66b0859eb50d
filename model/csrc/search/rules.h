// What may come next. heedful_model/decoding/rules.py is the specification.
#pragma once

#include <optional>
#include <vector>

#include "../batch.h"

namespace heedful {

// Lengths count the start token.
struct Rules {
  int max_length, min_length;
  std::optional<int32_t> forced_first, forced_last;
  std::vector<std::vector<int32_t>> bad_words;  // None is empty.
  size_t no_repeat_ngram_size;
  double repetition_penalty;
  bool renormalize;

  // Whether the edits depend on the tokens so far, and not only on their number.
  bool read_tokens() const {
    const bool phrases = std::ranges::any_of(bad_words, [](auto& word) { return word.size() > 1; });
    return phrases || no_repeat_ngram_size > 0 || repetition_penalty != 1;
  }

  // Fills in the query for the token after `tokens`, and appends its edits.
  void apply(Ids tokens, Ids end_tokens, Ids mask, Query& query,
             std::vector<int32_t>& edits) const {
    const int length = int(tokens.size());
    if (length == max_length - 1 && forced_last) {
      query.forced = *forced_last;
    } else if (length == 1 && forced_first) {
      query.forced = *forced_first;
    } else {
      query.penalty = repetition_penalty;
      query.repeated = repetition_penalty == 1 ? 0 : length;
      edits.insert(edits.end(), tokens.begin(), tokens.begin() + query.repeated);
      const size_t before = edits.size();
      ban(tokens, end_tokens, mask, edits);
      query.banned = int32_t(edits.size() - before);
      query.mask = int32_t(mask.size());
      edits.insert(edits.end(), mask.begin(), mask.end());
    }
  }

 private:
  static bool leaves_nothing(Ids mask, Ids banned) {
    std::vector<uint32_t> left(mask.begin(), mask.end());
    for (int32_t token : banned) {
      if (size_t(token) / 32 < left.size()) left[token / 32] &= ~(1u << token % 32);
    }
    return std::ranges::count(left, 0u) == std::ssize(left);
  }

  void ban(Ids tokens, Ids end_tokens, Ids mask, std::vector<int32_t>& banned) const {
    const size_t first = banned.size();
    auto ban_ending = [&](Ids word) {
      const Ids before = word.first(word.size() - 1);
      if (before.size() <= tokens.size() && std::ranges::equal(before, tokens.last(before.size())))
        banned.push_back(word.back());
    };
    for (Ids word : bad_words) ban_ending(word);
    const size_t n = no_repeat_ngram_size, firm = banned.size();
    for (size_t start = 0; n && start + n <= tokens.size(); ++start)
      ban_ending(tokens.subspan(start, n));
    if (std::ssize(tokens) < min_length)
      banned.insert(banned.end(), end_tokens.begin(), end_tokens.end());
    if (!mask.empty() && banned.size() > firm && leaves_nothing(mask, Ids(banned).subspan(first)))
      banned.resize(firm);
  }
};

}  // namespace heedful
