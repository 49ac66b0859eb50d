#include "search.h"

#include <cmath>
#include <numeric>

namespace heedful {
namespace {

size_t common_length(Ids a, Ids b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

// All of a hypothesis's tokens but the last, which its next step feeds.
int past(const Hypothesis& hypothesis) { return int(hypothesis.tokens.size()) - 1; }

}  // namespace

Search::Search(std::shared_ptr<Commons> commons, std::vector<int32_t> source, Decoding decoding,
               std::vector<double> uniforms, std::optional<CaptureLayout> own,
               std::optional<CaptureLayout> cross, HeadList own_masked, HeadList cross_masked,
               int64_t adapter)
    : source(std::move(source)),
      own_layout(std::move(own)),
      cross_layout(std::move(cross)),
      commons_(std::move(commons)),
      decoding_(std::move(decoding)),
      uniforms_(std::move(uniforms)),
      own_masked_(std::move(own_masked)),
      cross_masked_(std::move(cross_masked)),
      adapter_(adapter),
      candidates_(candidates_for(*commons_, decoding_)),
      runs_ahead_(commons_->overlaps && width() == 1 && !decoding_.rules.read_tokens() &&
                  !decoding_.is_masked),
      source_slots_(commons_->pool),
      length_(int(decoding_.prompt.size())),
      hit_rates_(width()) {
  const Rules& rules = decoding_.rules;
  require(!this->source.empty() && decoding_.beams > 0 && decoding_.results > 0 &&
              length_ <= rules.max_length,
          "a search's sizes are out of range");
  require(std::ranges::none_of(rules.bad_words, &std::vector<int32_t>::empty), "a word is empty");
  require(!decoding_.sampling || uniforms_.size() >= size_t(width()) * (rules.max_length - length_),
          "there are too few random numbers");
  require(decoding_.cuts.empty() || decoding_.is_given(), "only a given output can have cuts");

  for (size_t i = 0, start = 0; i <= decoding_.cuts.size(); ++i) {
    const int end = i < decoding_.cuts.size() ? decoding_.cuts[i] : length_;
    require(int(start) + decoding_.is_given() < end && end <= length_, "an output is empty");
    const auto first = decoding_.prompt.begin();
    live_.push_back({Slots(commons_->pool), {first + start, first + end}});
    start = end;
  }
  if (decoding_.sampling) live_.resize(decoding_.results, Hypothesis(live_[0]));
}

// The earlier hypothesis whose slots this one can share the most of. Given outputs share none,
// since each needs rows of its own to be scored.
Search::Sharing Search::sharing(size_t index) const {
  Sharing best;
  const Ids own = Ids(live_[index].tokens).first(past(live_[index]));
  for (size_t earlier = 0; earlier < index && !decoding_.is_given(); ++earlier) {
    const size_t tokens = common_length(own, live_[earlier].tokens);
    if (tokens > best.tokens) best = {earlier, tokens};
  }
  return best;
}

int Search::slots_to_start() const {
  size_t slots = source.size();
  for (size_t i = 0; i < live_.size(); ++i)
    slots += past(live_[i]) - sharing(i).tokens + !decoding_.is_given();
  return int(slots);
}

void Search::set_masks(std::vector<std::vector<int32_t>> masks) {
  require(needs_masks() && masks.size() == live_.size(), "the masks do not match the hypotheses");
  for (Ids mask : masks)
    require(std::ssize(mask) == mask_words(commons_->vocab_size), "a mask is misshapen");
  masks_ = std::move(masks);
}

void Search::retract() {
  require(needs_masks() && width() == 1 && !decoding_.sampling && has_generated() && is_encoded &&
              !is_over() && !in_flight_ && !backlog(),
          "there is no token to take back");
  Hypothesis& one = live_[0];
  const size_t left = --length_ - 1;
  one.tokens.pop_back();
  one.logprobs.pop_back();
  one.alternatives.resize(left * decoding_.alternatives);
  one.score = std::accumulate(one.logprobs.begin(), one.logprobs.end(), 0.0);
  one.own_map.cut_to(left);
  one.source_map.cut_to(left);
  one.slots.cut_to(one.fed = int(left));
}

void Search::take_slots() {
  source_slots_.grow_to(source.size());
  for (size_t i = 0; i < live_.size(); ++i) {
    const auto [earlier, shared] = sharing(i);
    live_[i].slots = live_[earlier].slots;
    live_[i].slots.cut_to(shared);
    live_[i].slots.grow_to(past(live_[i]));
    live_[i].fed = int(shared);
  }
}

void Search::give_up_slots() {
  source_slots_.cut_to(0);
  for (Hypothesis& hypothesis : live_) hypothesis.slots.cut_to(0);
  in_flight_ = matched_ = 0;
  is_encoded = false;
}

int Search::backlog() const {
  int tokens = 0;
  for (const Hypothesis& hypothesis : live_) tokens += past(hypothesis) - hypothesis.fed;
  return in_flight_ ? 0 : tokens;
}

int Search::ready_rows() const {
  if (!is_encoded || needs_masks() || length_ + in_flight_ >= most_length()) return 0;
  if (in_flight_) return runs_ahead_ && in_flight_ == 1 && last_row_ >= 0 ? int(live_.size()) : 0;
  return backlog() ? 0 : int(live_.size());
}

std::vector<int32_t> Search::certain(size_t known) const {
  if (live_.empty()) return {};
  Ids agreed = live_[0].tokens;
  auto narrow = [&](const Hypothesis& other) {
    agreed = agreed.first(common_length(agreed, other.tokens));
  };
  std::ranges::for_each(live_.begin() + 1, live_.end(), narrow);
  if (!finished_.empty()) narrow(finished_[0]);
  return {agreed.begin() + std::min(known, agreed.size()), agreed.end()};
}

std::span<const Hypothesis> Search::results() const {
  return {finished_.data(), std::min(finished_.size(), decoding_.results + decoding_.cuts.size())};
}

int Search::prepare_draft() {
  if (in_flight_ || decoding_.is_masked) return 0;
  int longest = most_length() - length_ - 1;
  matched_ = INT_MAX;
  for (Hypothesis& hypothesis : live_) {
    const Match match = find_match(source, hypothesis.tokens, hypothesis.copy_from);
    hypothesis.copy_from = match.next;
    matched_ = std::min(matched_, match.length);
    const Ids rest = Ids(source).subspan(match.next);
    const auto end = std::ranges::find_first_of(rest, commons_->end_tokens);
    longest = std::min(longest, int(end - rest.begin()));
  }
  if (!longest) matched_ = 0;
  return matched_ ? longest : 0;
}

void Search::ask(Pass& pass, Ids tokens, size_t draw, Ids mask) const {
  Query query{
      .row = int(pass.queries.size()), .k = candidates_, .alternatives = decoding_.alternatives};
  if (const auto& sampling = decoding_.sampling) {
    query.temperature = sampling->temperature;
    query.top_p = sampling->top_p;
    query.uniform = uniforms_[draw];
  } else if (decoding_.beams > 1) {
    query.scoring = decoding_.rules.renormalize ? Scoring::kRenormalized : Scoring::kLogprobs;
  }
  decoding_.rules.apply(tokens, commons_->end_tokens, mask, query, pass.edits);
  pass.queries.push_back(query);
}

AttentionCapture Search::capture(Pass& pass, const std::optional<CaptureLayout>& layout, int rows,
                                 size_t keys) const {
  return captures ? pass.capture(layout, rows, keys) : AttentionCapture{};
}

void Search::offer_step(Pass& pass, int drafted) {
  const int first_row = pass.batch.rows(), rows = 1 + drafted, count = int(live_.size());
  for (int i = 0; i < count; ++i) {
    Hypothesis& hypothesis = live_[i];
    std::vector<int32_t>& tokens = hypothesis.tokens;
    if (in_flight_) tokens.push_back(~last_row_);  // The device knows which token this is.
    for (int depth = 0; depth < rows; ++depth) {
      if (depth) tokens.push_back(source[hypothesis.copy_from + depth - 1]);
      ask(pass, tokens, drawn_ + (tokens.size() - length_) * count + i,
          masks_.empty() ? Ids() : masks_[i]);
    }
    hypothesis.slots.grow_to(tokens.size());
    pass.batch.add(Ids(tokens).last(rows), hypothesis.slots.ids(),
                   capture(pass, own_layout, rows, tokens.size()), own_masked_, adapter_);
    tokens.resize(length_);
  }
  pass.batch.add_source(count * rows, source_slots(),
                        capture(pass, cross_layout, count * rows, source.size()), cross_masked_);
  pass.steps.push_back({number, first_row, drafted});
  pass.drafted_rows += count * drafted;
  last_row_ = first_row;
  ++in_flight_;
}

void Search::offer_backlog(Pass& pass, int most) {
  for (int i = 0; i < std::ssize(live_) && most > 0; ++i) {
    Hypothesis& hypothesis = live_[i];
    const int start = hypothesis.fed, stop = std::min(past(hypothesis), start + most);
    if (start == stop) continue;
    const int rows = stop - start, first_query = int(pass.queries.size());
    for (int at = std::max(start, int(hypothesis.logprobs.size())); at < stop; ++at) {
      const int row = pass.batch.rows() + at - start;
      pass.queries.push_back({.row = row,
                              .forced = hypothesis.tokens[at + 1],
                              .alternatives = decoding_.alternatives});
    }
    const int queries = int(pass.queries.size()) - first_query;
    pass.batch.add(Ids(hypothesis.tokens).subspan(start, rows), hypothesis.slots.ids().first(stop),
                   queries ? capture(pass, own_layout, rows, stop) : AttentionCapture{},
                   own_masked_, adapter_);
    pass.batch.add_source(
        rows, source_slots(),
        queries ? capture(pass, cross_layout, rows, source.size()) : AttentionCapture{},
        cross_masked_);
    pass.chunks.push_back({number, i, pass.batch.rows(), first_query, queries});
    hypothesis.fed = stop;
    most -= rows;
    last_row_ = -1;
    ++in_flight_;
  }
}

// Keeps a row's attention weights and alternatives. False if its logits were not finite.
bool Search::read_row(Hypothesis& hypothesis, const Pass& pass, int row, const Candidates& found,
                      size_t query, int keys) {
  const size_t first = query * found.ranks, end = first + found.ranks;
  require(decoding_.alternatives < found.ranks, "the candidates lack their alternatives");
  for (size_t i = end - decoding_.alternatives; i < end; ++i)
    hypothesis.alternatives.emplace_back(found.tokens[i], found.logprobs[i]);
  if (own_layout) hypothesis.own_map.add(pass.batch.runs, row, keys);
  if (cross_layout) hypothesis.source_map.add(pass.batch.source_runs, row, int(source.size()));
  is_broken_ |= std::isnan(found.logprobs[first]);
  return !is_broken_;
}

void Search::take_chunk(const Pass& pass, const Pass::Chunk& chunk, const Candidates& found) {
  --in_flight_;
  Hypothesis& hypothesis = live_[chunk.hypothesis];
  for (int i = 0; i < chunk.queries; ++i) {
    const float logprob = found.logprobs[size_t(chunk.first_query + i) * found.ranks];
    hypothesis.logprobs.push_back(logprob);
    if (decoding_.beams == 1) hypothesis.score += logprob;  // A beam's score leaves out the prompt.
    const int row = chunk.end_row - chunk.queries + i;
    if (!read_row(hypothesis, pass, row, found, chunk.first_query + i,
                  int(hypothesis.logprobs.size())))
      return live_.clear();
  }
  if (in_flight_ || backlog()) return;
  if (decoding_.is_given()) {
    finished_ = std::exchange(live_, {});
    for (Hypothesis& output : finished_) output.slots.cut_to(0);
  } else if (!has_generated()) {
    std::fill(live_.begin() + 1, live_.end(),
              live_[0]);  // The first has scored it for all samples.
  }
}

int Search::take_step(const Pass& pass, const Pass::Step& step, const Candidates& found) {
  --in_flight_;
  masks_.clear();
  const int count = int(live_.size()), matched = std::exchange(matched_, 0);
  for (int i = 0; i < count; ++i) live_[i].row = step.first_row + i * (1 + step.drafted);

  int depth = 0;
  for (;; ++depth) {
    for (Hypothesis& hypothesis : live_)
      read_row(hypothesis, pass, hypothesis.row, found, hypothesis.row, length_);
    if (is_broken_) live_.clear();
    ++length_;
    decoding_.beams > 1 ? extend_beams(found) : extend_each(found);
    if (!matched || is_over()) break;

    // The next rows answer for the new hypotheses only if each has taken its parent's draft.
    bool is_hit = std::ssize(live_) == count;
    for (Hypothesis& hypothesis : live_) {
      const size_t next = hypothesis.copy_from;
      const bool copied = next < source.size() && source[next] == hypothesis.tokens.back();
      hypothesis.copy_from += copied;
      ++hypothesis.row;
      is_hit &= copied;
    }
    hit_rates_.count(matched + depth, is_hit);
    if (!is_hit || depth == step.drafted) break;
  }
  for (Hypothesis& hypothesis : live_) hypothesis.slots.cut_to(length_ - 1 + in_flight_);
  return depth * count;
}

}  // namespace heedful
