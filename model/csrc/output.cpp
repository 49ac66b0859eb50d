#include "output.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace heedful {
namespace {

constexpr int kShortlist = 32;     // the same for every query, so that logits do not depend on k
constexpr int kMostScreened = 16;  // candidates that the shortlist can be trusted to hold
constexpr int kRowsAtOnce = 32;    // bounds the memory for logits

// The index of the score that is drawn, as Query in batch.py describes. `weights` has room for 2n.
int draw(const float* scores, int n, const Query& query, double* weights) {
  const float best = *std::max_element(scores, scores + n);
  if (best == -INFINITY) return 0;
  for (int i = 0; i < n; ++i) weights[i] = std::exp((double(scores[i]) - best) / query.temperature);
  if (query.top_p < 1) {
    double* ranked = std::copy_n(weights, n, weights + n) - n;
    std::sort(ranked, ranked + n, std::greater());
    const double enough = query.top_p * std::accumulate(ranked, ranked + n, 0.0);
    int last = 0;
    for (double mass = ranked[0]; mass < enough && last + 1 < n;) mass += ranked[++last];
    std::replace_if(weights, weights + n, [&](double weight) { return weight < ranked[last]; }, 0);
  }
  std::partial_sum(weights, weights + n, weights);
  return int(std::upper_bound(weights, weights + n - 1, query.uniform * weights[n - 1]) - weights);
}

// Writes the scores of the tokens that the query edits.
void edit(const float* logits, float total, const Query& query, const int32_t* edits,
          Logits& scores) {
  const float origin = query.scoring == Scoring::kLogits ? 0 : total;
  const float penalty = float(query.penalty);
  for (int32_t token : Ids(edits, query.repeated)) {
    const float value = logits[token] - origin;
    scores.values[token] = (value < 0 ? value * penalty : value / penalty) + origin;
  }
  for (int32_t token : Ids(edits + query.repeated, query.banned)) scores.values[token] = -INFINITY;
  scores.update(Ids(edits, query.repeated + query.banned));
}

}  // namespace

// A query, with where its inputs are and where its answers go.
struct Output::Job {
  const Query& query;
  const float* state;
  const int32_t* edits;
  int32_t* tokens;
  float *scores, *logprobs;
  int ranks;

  Ids mask() const { return {edits + query.repeated + query.banned, size_t(query.mask)}; }
};

Output::Output(Runtime& runtime, const Weights& weights, std::shared_ptr<Table> exact, float cap)
    : whole_(runtime, weights, usual_format(runtime, weights)), cap_(cap) {
  if (runtime.precision != Precision::kInt8) return;
  require(exact && &exact->runtime == &runtime && exact->rows == weights.outputs &&
              exact->width == weights.inputs,
          "the table does not match the matrix");
  exact_ = exact;
  screen_.emplace(runtime, weights, Format::kInt4);
}

void Output::check(const Query& query, int rows) const {
  const int vocabulary = whole_.outputs;
  require(query.row >= 0 && query.row < rows, "a query's row is outside the batch");
  require(query.k >= 1 && query.k <= vocabulary, "a query's k is out of range");
  require(query.forced >= -1 && query.forced < vocabulary, "a forced token is invalid");
  require(query.repeated >= 0 && query.banned >= 0, "a query's edits are misshapen");
  require(query.mask == 0 || query.mask == mask_words(vocabulary), "a mask is misshapen");
  require(query.alternatives >= 0 && query.alternatives <= std::min(kShortlist, vocabulary),
          "a query's alternatives are out of range");
}

const Matrix& Output::matrix_for(const Query& query) const {
  const bool wants_few = query.k <= kMostScreened && query.k < whole_.outputs;
  return screen_ && (wants_few || query.forced >= 0) ? *screen_ : whole_;
}

Candidates Output::decode(Program& decoder, const Batch& batch, std::span<const Query> queries,
                          Ids edits) const {
  const int rows = batch.rows(), width = decoder.result_width();
  require(&decoder.runtime == &runtime(), "the output belongs to another runtime");
  require(decoder.input_width() == 0, "the program does not start from tokens");
  require(width == whole_.inputs, "the states do not match the output matrix");
  const size_t vocabulary = whole_.outputs;
  int ranks = 1;
  size_t edit_count = 0, most_k = 0;
  for (const Query& query : queries) {
    check(query, rows);
    require(query.edits() <= edits.size() - edit_count, "the edits do not match the queries");
    for (int32_t token : edits.subspan(edit_count, size_t(query.repeated) + query.banned))
      require(size_t(token) < vocabulary, "an edited token is unknown");
    edit_count += query.edits();
    ranks = std::max(ranks, query.answers() + query.alternatives);
    most_k = std::max<size_t>(most_k, query.k);
  }
  require(edit_count == edits.size(), "the edits do not match the queries");
  Candidates out(queries.size(), ranks);

  const float* states = decoder.run(batch, nullptr, runtime().registers);
  std::vector<Job> whole, screened;
  for (size_t first = 0; const Query& query : queries) {
    (&matrix_for(query) == &whole_ ? whole : screened)
        .push_back({query, states + size_t(query.row) * width, edits.data(), &out.tokens[first],
                    &out.scores[first], &out.logprobs[first], ranks});
    edits = edits.subspan(query.edits());
    first += ranks;
  }
  // For each row: the edited scores, and then 2k doubles, k tokens and k scores.
  const size_t scratch_floats = round_up(vocabulary, kMaxLanes) + 6 * most_k;
  if (!whole.empty()) run(whole_, whole, scratch_floats);
  if (!screened.empty()) run(*screen_, screened, scratch_floats);
  return out;
}

void Output::run(const Matrix& matrix, std::span<const Job> jobs, size_t scratch_floats) const {
  const size_t vocabulary = matrix.outputs, width = matrix.inputs;
  const int count = int(jobs.size());
  const int chunk =
      round_up(ceil_div(count, ceil_div(count, kRowsAtOnce)), matrix.kernels.row_tile);
  const size_t parts = ceil_div(matrix.outputs, kSummarized);
  std::vector<Summary> summaries(chunk * parts);
  for (int done = 0; done < count; done += chunk) {
    const int n = std::min(chunk, count - done);
    float* logits = runtime().logits.reserve(n * (vocabulary + width));
    float* x = logits + n * vocabulary;
    for (int i = 0; i < n; ++i) std::copy_n(jobs[done + i].state, width, x + i * width);
    matrix.multiply(x, n, logits, {.summaries = summaries.data(), .cap = cap_});
    runtime().for_tasks(n, scratch_floats, [&](int i, float* scratch) {
      Logits row(runtime().kernels, logits + i * vocabulary, matrix.outputs, &summaries[i * parts]);
      answer(jobs[done + i], row, scratch);
    });
  }
}

void Output::rescore(const Job& job, Ids tokens, Logits& logits) const {
  if (!exact_) return;
  for (int32_t token : tokens) {
    for (size_t i = 0; i < exact_->row_bytes; i += 64) {
      __builtin_prefetch(exact_->row(token) + i, 0, 2);
    }
  }
  for (int32_t token : tokens) {
    const float product = runtime().storage.dot(job.state, exact_->row(token), exact_->width);
    logits.values[token] = product + whole_.bias(token);
    if (cap_) runtime().kernels.soft_cap(logits.values + token, 1, cap_);
  }
  logits.update(tokens);
}

// In int8 they come from the shortlist, whose logits are exact.
void Output::list_alternatives(const Job& job, const Logits& logits, Ids shortlist,
                               float total) const {
  const int first = job.ranks - job.query.alternatives;
  const std::span best(job.tokens + first, job.query.alternatives);
  exact_ ? pick_best(logits.values, shortlist, best) : logits.top(best);
  for (int i = first; i < job.ranks; ++i) job.logprobs[i] = logits.values[job.tokens[i]] - total;
}

void Output::answer(const Job& job, Logits& logits, float* scratch) const {
  const Query& query = job.query;
  const int vocabulary = whole_.outputs, k = query.k;
  int32_t listed[kShortlist];
  const std::span shortlist(listed, std::min(kShortlist, vocabulary));
  auto rescore_best = [&](const Logits& scores) {
    scores.top(shortlist);
    rescore(job, shortlist, logits);
  };

  if (exact_ && std::isfinite(logits.total())) rescore_best(logits);
  const float total = logits.total();
  if (!std::isfinite(total)) {
    std::fill_n(job.scores, query.answers(), NAN);
    std::fill_n(job.logprobs, query.answers(), NAN);
    return;
  }
  if (query.alternatives) list_alternatives(job, logits, shortlist, total);
  if (query.forced >= 0) {
    rescore(job, {&query.forced, 1}, logits);
    *job.tokens = query.forced;
    *job.scores = 0;
    *job.logprobs = logits.values[query.forced] - total;
    return;
  }

  auto* weights = reinterpret_cast<double*>(scratch + round_up(vocabulary, kMaxLanes));
  const std::span best(reinterpret_cast<int32_t*>(weights + 2 * size_t(k)), k);
  auto* best_scores = reinterpret_cast<float*>(best.data() + k);
  std::optional<Logits> edited;
  auto find_best = [&](Ids mask) {
    auto apply_edits = [&] {
      edit(logits.values, total, query, job.edits, edited.emplace(logits.copy_to(scratch)));
      if (!mask.empty()) edited->keep(mask);
    };
    if (query.repeated || query.banned || !mask.empty()) apply_edits();
    const bool is_screened = &matrix_for(query) != &whole_;
    if (query.temperature > 0 && k == vocabulary) return std::iota(best.begin(), best.end(), 0);
    if (edited || !is_screened) (edited ? *edited : logits).top(best);

    // Edits can reach past the shortlist. Then the answers come from a second one.
    auto is_listed = [&](int32_t token) { return std::ranges::count(shortlist, token) > 0; };
    if (edited && (is_screened || (exact_ && !mask.empty())) &&
        !std::ranges::all_of(best, is_listed)) {
      rescore_best(*edited);
      apply_edits();
      if (!is_screened) edited->top(best);
    }
    if (is_screened) pick_best(edited ? scratch : logits.values, shortlist, best);
  };

  // A mask takes a pass over the whole row, which is spared if it allows the answers anyway.
  find_best({});
  if (const Ids mask = job.mask(); !mask.empty()) {
    auto is_allowed = [&](int32_t token) { return allows(mask, token); };
    if (query.scoring == Scoring::kRenormalized || !std::ranges::all_of(best, is_allowed))
      find_best(mask);
  }

  const float* scores = edited ? scratch : logits.values;
  if (query.temperature > 0) {
    std::ranges::transform(best, best_scores, [&](int32_t token) { return scores[token]; });
    best[0] = best[draw(best_scores, k, query, weights)];
  }
  const float left = edited && query.scoring == Scoring::kRenormalized ? edited->total() : total;
  const float origin = left > -INFINITY ? left : total;
  for (int i = 0; i < query.answers(); ++i) {
    job.tokens[i] = best[i];
    job.scores[i] = scores[best[i]] - origin;
    job.logprobs[i] = logits.values[best[i]] - total;
  }
}

}  // namespace heedful
