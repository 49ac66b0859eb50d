// One request's search. heedful_model/decoding/search.py is the specification. This adds two things
// that change no result: drafts, and steps that are launched before the last has been answered.
#pragma once

#include <climits>
#include <memory>
#include <optional>
#include <vector>

#include "drafts.h"
#include "maps.h"
#include "pass.h"
#include "rules.h"
#include "slots.h"

namespace heedful {

// These two are described in heedful_model/decoding/resolve.py.
struct Sampling {
  double temperature;
  int top_k;
  double top_p;
};

struct Decoding {
  std::vector<int32_t> prompt;
  Rules rules;
  int beams, results;
  double length_penalty;
  enum class Stopping { kWhenUnlikely, kWhenFull, kWhenImpossible } early_stopping;
  std::optional<Sampling> sampling;
  std::vector<int> cuts;
  int alternatives;
  bool is_masked;

  int width() const { return std::max(beams, results); }
  bool is_given() const { return std::ssize(prompt) == rules.max_length; }
};

// What all searches of one back end share.
struct Commons {
  SlotPool pool;
  int vocab_size;
  std::vector<int32_t> end_tokens;
  bool overlaps;

  bool is_end(int32_t token) const { return std::ranges::count(end_tokens, token); }
};

struct Hypothesis {
  Slots slots;
  std::vector<int32_t> tokens;                            // from the start token on
  std::vector<float> logprobs{};                          // of each token after that one
  std::vector<std::pair<int32_t, float>> alternatives{};  // of each of those in turn
  double score = 0;
  Map own_map{}, source_map{};
  int fed = 0;        // of its backlog: the tokens whose slots are filled, or will be by another
  int row = 0;        // of the pass that is being taken: the one that answers its next token
  int copy_from = 0;  // the place in the source that a draft would come from
};

class Search {
 public:
  // `uniforms` has a random number for each token that its samples can have.
  Search(std::shared_ptr<Commons>, std::vector<int32_t> source, Decoding,
         std::vector<double> uniforms, std::optional<CaptureLayout> own,
         std::optional<CaptureLayout> cross, HeadList own_masked, HeadList cross_masked,
         int64_t adapter);

  const Commons& commons() const { return *commons_; }
  int length() const { return length_; }
  int width() const { return decoding_.width(); }
  int slots_to_start() const;
  int backlog() const;
  int ready_rows() const;
  bool is_over() const { return live_.empty(); }
  bool is_broken() const { return is_broken_; }
  bool has_generated() const { return length_ > std::ssize(decoding_.prompt); }
  std::vector<int32_t> certain(size_t known) const;
  Ids source_slots() const { return source_slots_.ids(); }
  const std::vector<Hypothesis>& live() const { return live_; }
  const std::vector<Hypothesis>& finished() const { return finished_; }
  std::span<const Hypothesis> results() const;

  bool needs_masks() const { return decoding_.is_masked && masks_.empty(); }
  void set_masks(std::vector<std::vector<int32_t>>);
  void retract();

  void take_slots();
  void give_up_slots();

  // Looks for each hypothesis's end in the source, and returns the most tokens it could draft.
  int prepare_draft();
  // The chance that a draft's token is right if the `depth` before it are.
  double draft_chance(int depth) const { return hit_rates_.after(matched_ + depth); }

  void offer_step(Pass&, int drafted);
  void offer_backlog(Pass&, int most);
  // Returns how many of the drafted rows were accepted.
  int take_step(const Pass&, const Pass::Step&, const Candidates&);
  void take_chunk(const Pass&, const Pass::Chunk&, const Candidates&);

  const std::vector<int32_t> source;
  const std::optional<CaptureLayout> own_layout, cross_layout;
  int64_t number = 0;  // while it runs
  bool is_encoded = false, captures = true;
  int allowed_length = INT_MAX;

 private:
  struct Sharing {
    size_t earlier = 0, tokens = 0;
  };

  Sharing sharing(size_t index) const;
  int most_length() const { return std::min(allowed_length, decoding_.rules.max_length); }
  void ask(Pass&, Ids tokens, size_t draw, Ids mask) const;
  AttentionCapture capture(Pass&, const std::optional<CaptureLayout>&, int rows, size_t keys) const;
  bool read_row(Hypothesis&, const Pass&, int row, const Candidates&, size_t query, int keys);

  // These are in strategies.cpp.
  static int candidates_for(const Commons&, const Decoding&);
  void extend_each(const Candidates&);
  void extend_beams(const Candidates&);
  bool ends(int32_t token) const;
  double penalized(double score, int length) const;
  bool can_improve() const;
  void finish(Hypothesis);

  const std::shared_ptr<Commons> commons_;  // first, since the slots below need its pool
  const Decoding decoding_;
  const std::vector<double> uniforms_;
  const HeadList own_masked_, cross_masked_;
  const int64_t adapter_;
  const int candidates_;  // that each row asks for
  const bool runs_ahead_;
  std::vector<Hypothesis> live_, finished_;
  std::vector<std::vector<int32_t>> masks_;  // for each live hypothesis's next token, or none
  Slots source_slots_;
  int length_;
  size_t drawn_ = 0;   // of the uniforms
  int in_flight_ = 0;  // its steps and chunks that have been offered and not taken
  int last_row_ = 0;   // the first of its last step
  int matched_ = 0;    // the shortest of the live hypotheses' matches, if they have been looked for
  bool is_broken_ = false;
  HitRates hit_rates_;
};

}  // namespace heedful
