// One step of greedy search, sampling and beam search. heedful_model/decoding/strategies.py is the
// specification.
#include <cmath>

#include "search.h"

namespace heedful {
namespace {

// Enough that a beam stays full even if every hypothesis's best candidates end it.
int beam_candidates(const Commons& commons, int beams) {
  return std::max(2, 1 + int(commons.end_tokens.size())) * beams;
}

void append(Hypothesis& hypothesis, const Candidates& found, size_t index) {
  hypothesis.tokens.push_back(found.tokens[index]);
  hypothesis.logprobs.push_back(found.logprobs[index]);
  ++hypothesis.fed;
}

// The chosen hypotheses, in that order. A copy takes over the memory of one that is not chosen.
std::vector<Hypothesis> copies_of(std::vector<Hypothesis> all, std::span<const int> chosen) {
  std::vector<Hypothesis> copies;
  copies.reserve(chosen.size());
  for (int i = 0, spare = 0; i < std::ssize(chosen); ++i) {
    Hypothesis& original = all[chosen[i]];
    while (std::ranges::count(chosen, spare)) ++spare;
    if (!std::ranges::count(chosen.subspan(i + 1), chosen[i])) {
      copies.push_back(std::move(original));
    } else if (spare < std::ssize(all)) {
      copies.push_back(std::move(all[spare++] = original));
    } else {
      copies.push_back(original);
    }
  }
  return copies;
}

}  // namespace

int Search::candidates_for(const Commons& commons, const Decoding& decoding) {
  if (decoding.sampling) return decoding.sampling->top_k;
  if (decoding.beams == 1) return 1;
  return std::min(commons.vocab_size, beam_candidates(commons, decoding.beams));
}

// Greedy search and sampling: each hypothesis takes its one candidate.
void Search::extend_each(const Candidates& found) {
  drawn_ += live_.size();
  for (auto hypothesis = live_.begin(); hypothesis != live_.end();) {
    const size_t answer = size_t(hypothesis->row) * found.ranks;
    if (found.scores[answer] == -INFINITY) {  // Every token is banned.
      live_.clear();
      return finished_.clear();
    }
    append(*hypothesis, found, answer);
    hypothesis->score += found.logprobs[answer];
    if (ends(found.tokens[answer])) {
      finish(std::move(*hypothesis));
      hypothesis = live_.erase(hypothesis);
    } else {
      ++hypothesis;
    }
  }
}

void Search::extend_beams(const Candidates& found) {
  struct Child {
    float score;
    int parent;
    size_t answer;
  };
  std::vector<Child> children;
  children.reserve(live_.size() * candidates_);
  for (int parent = 0; parent < std::ssize(live_); ++parent) {
    const size_t first = size_t(live_[parent].row) * found.ranks;
    for (size_t answer = first; answer < first + std::min(candidates_, found.ranks); ++answer) {
      const float score = float(live_[parent].score) + found.scores[answer];
      if (score > -INFINITY) children.push_back({score, parent, answer});
    }
  }
  const int beams = decoding_.beams;
  const int considered = std::min(beam_candidates(*commons_, beams), int(children.size()));
  std::ranges::partial_sort(children, children.begin() + considered, [](auto& a, auto& b) {
    return a.score != b.score ? a.score > b.score : a.answer < b.answer;
  });

  std::vector<int> parents;  // of the children that go on, which are moved to the front
  parents.reserve(beams);
  for (int rank = 0; rank < considered; ++rank) {
    const Child child = children[rank];
    if (!ends(found.tokens[child.answer])) {
      if (std::ssize(parents) == beams) continue;
      children[parents.size()] = child;
      parents.push_back(child.parent);
    } else if (rank < beams) {  // As in Transformers, only the top ranks may finish.
      Hypothesis ended = live_[child.parent];
      append(ended, found, child.answer);
      ended.score = penalized(child.score, length_);
      finish(std::move(ended));
    }
  }

  live_ = copies_of(std::move(live_), parents);
  for (size_t i = 0; i < live_.size(); ++i) {
    append(live_[i], found, children[i].answer);
    live_[i].score = children[i].score;
  }
  if (!live_.empty() && !can_improve()) live_.clear();
}

bool Search::ends(int32_t token) const {
  return length_ == decoding_.rules.max_length || commons_->is_end(token);
}

double Search::penalized(double score, int length) const {
  return score / std::pow(length - int(decoding_.prompt.size()), decoding_.length_penalty);
}

bool Search::can_improve() const {
  using enum Decoding::Stopping;
  if (std::ssize(finished_) < decoding_.beams) return true;
  if (decoding_.early_stopping == kWhenFull) return false;
  const bool at_best = decoding_.early_stopping == kWhenImpossible && decoding_.length_penalty > 0;
  const int length = at_best ? decoding_.rules.max_length : length_;
  return penalized(live_[0].score, length) > finished_.back().score;
}

void Search::finish(Hypothesis hypothesis) {
  hypothesis.slots.cut_to(0);
  const auto place =
      std::ranges::upper_bound(finished_, hypothesis.score, std::greater(), &Hypothesis::score);
  finished_.insert(place, std::move(hypothesis));
  if (std::ssize(finished_) > width()) finished_.pop_back();
}

}  // namespace heedful
