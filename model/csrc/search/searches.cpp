#include "searches.h"

#include <chrono>
#include <queue>

namespace heedful {
namespace {

// These keep a step short, since a newcomer or a cancel waits for its end.
constexpr int kLongestDraft = 15, kMostDraftedRows = 48;
constexpr double kMargin = 1.15;  // by which a drafted row must pay, since its chance is a guess

}  // namespace

Searches::Searches(int slots, int max_rows, int vocab_size, std::vector<int32_t> end_tokens,
                   bool overlaps)
    : commons_(new Commons{SlotPool(slots), vocab_size, std::move(end_tokens), overlaps}),
      max_rows_(max_rows) {}

int Searches::ready_rows() const {
  int rows = 0;
  for (const auto& [number, search] : running_) rows += search->ready_rows();
  return rows;
}

void Searches::start(std::shared_ptr<Search> search, int64_t number) {
  require(&search->commons() == commons_.get(), "the search belongs to another back end");
  require(!search->number && number > 0 && !find(number), "the search or its number is in use");
  require(search->width() <= free_rows() && search->slots_to_start() <= free_slots(),
          "the search does not fit");
  search->take_slots();
  search->number = number;
  taken_rows_ += search->width();
  running_[number] = std::move(search);
}

void Searches::release(Search& search) {
  require(find(search.number) == &search, "the search is not running");
  search.give_up_slots();
  taken_rows_ -= search.width();
  running_.erase(std::exchange(search.number, 0));
}

Search* Searches::find(int64_t number) const {
  const auto found = running_.find(number);
  return found == running_.end() ? nullptr : found->second.get();
}

// How many tokens each search drafts. A drafted row costs as much as any other, and yields a token
// only by chance. So the likeliest are added for as long as that raises the pass's tokens for its
// cost: a lone request takes long odds, and a full batch none.
std::vector<int> Searches::choose_drafts(const std::vector<Search*>& stepping,
                                         double pass_rows) const {
  std::vector<int> drafted(stepping.size()), longest(stepping.size());
  std::priority_queue<std::pair<double, size_t>> by_chance;
  int rows = 0;
  for (size_t i = 0; i < stepping.size(); ++i) {
    rows += stepping[i]->ready_rows();
    longest[i] = std::min(kLongestDraft, stepping[i]->prepare_draft());
    if (longest[i]) by_chance.emplace(stepping[i]->draft_chance(0), i);
  }
  const int most_rows = std::min({rows + kMostDraftedRows, max_rows_, free_slots()});
  for (double tokens = rows; !by_chance.empty();) {
    const auto [chance, i] = by_chance.top();
    by_chance.pop();
    const int more = stepping[i]->ready_rows();
    if (chance * (pass_rows + rows) <= kMargin * tokens || rows + more > most_rows) break;
    rows += more;
    tokens += chance * more;
    if (++drafted[i] < longest[i])
      by_chance.emplace(chance * stepping[i]->draft_chance(drafted[i]), i);
  }
  return drafted;
}

Pass Searches::launch(Numbers resting, const std::vector<std::pair<int64_t, int>>& backlogs,
                      double pass_rows) {
  std::ranges::sort(resting);
  std::vector<Search*> stepping;
  int rows = 0;
  size_t keys = 0;
  for (const auto& [number, search] : running_) {
    const int ready = search->ready_rows();
    if (!ready || std::ranges::binary_search(resting, number)) continue;
    stepping.push_back(search.get());
    rows += ready;
    keys += ready * (search->length() + size_t(1)) + search->source.size();
  }
  require(rows <= free_slots(), "the cache has no room for this step");
  const std::vector<int> drafted =
      pass_rows > 0 ? choose_drafts(stepping, pass_rows) : std::vector<int>(stepping.size());

  Pass pass;
  pass.queries.reserve(rows);
  pass.batch.reserve(rows, keys);
  for (size_t i = 0; i < stepping.size(); ++i) stepping[i]->offer_step(pass, drafted[i]);
  for (const auto& [number, most] : backlogs) {
    Search* search = find(number);
    require(search && search->is_encoded, "a backlog is of no search that can be fed");
    search->offer_backlog(pass, std::min(most, search->backlog()));
  }
  return pass;
}

int Searches::collect(const Pass& pass, const Candidates& found, News& news) {
  require(found.ranks > 0 && found.tokens.size() == pass.queries.size() * found.ranks,
          "the candidates do not match the queries");
  // A search may have been released since the launch, or have ended in the pass before.
  auto going_on = [&](int64_t number) {
    Search* search = find(number);
    return search && !search->is_over() ? search : nullptr;
  };
  int accepted = 0;
  for (const Pass::Step& step : pass.steps) {
    Search* search = going_on(step.number);
    if (!search) continue;
    if (!search->has_generated()) news.begun.push_back(step.number);
    accepted += search->take_step(pass, step, found);
    if (search->is_over()) {
      news.over.push_back(step.number);
    } else if (search->length() >= search->allowed_length) {
      news.at_limit.push_back(step.number);
    }
  }
  for (const Pass::Chunk& chunk : pass.chunks) {
    Search* search = going_on(chunk.number);
    if (!search) continue;
    search->take_chunk(pass, chunk, found);
    if (search->is_over()) news.over.push_back(chunk.number);
  }
  return accepted;
}

Record Searches::run(double pass_rows, const std::function<Candidates(const Pass&)>& decode,
                     const std::function<bool(double)>& is_wanted, News& news) {
  using Clock = std::chrono::steady_clock;
  const auto began = Clock::now();
  Record record;
  for (double elapsed = 0; news.empty();) {
    if (const int rows = ready_rows(); !rows || rows > free_slots()) break;
    const Pass pass = launch({}, {}, pass_rows);
    record.accepted += collect(pass, decode(pass), news);
    record.drafted += pass.drafted_rows;
    record.rows.push_back(pass.batch.rows());
    const double now = std::chrono::duration<double>(Clock::now() - began).count();
    record.seconds.push_back(now - std::exchange(elapsed, now));
    if (is_wanted(elapsed)) break;
  }
  return record;
}

}  // namespace heedful
