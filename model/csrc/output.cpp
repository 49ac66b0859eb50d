#include "output.h"

#include <cmath>
#include <numeric>

namespace heedful {
namespace {

constexpr int kRescored = 8;     // the same for every query, so that logits do not depend on k
constexpr int kRowsAtOnce = 32;  // bounds the memory for logits

// Writes the indices of the k highest of n values, best first. Of equal ones, the lowest wins.
void top(const Kernels& kernels, const float* x, int n, int k, int32_t* out) {
  auto better = [x](int32_t a, int32_t b) { return x[a] > x[b] || (x[a] == x[b] && a < b); };
  std::iota(out, out + k, 0);
  std::make_heap(out, out + k, better);  // the worst is on top
  for (int i = k; (i = kernels.find_above(x, i, n, x[out[0]])) < n; ++i) {
    std::pop_heap(out, out + k, better);
    out[k - 1] = i;
    std::push_heap(out, out + k, better);
  }
  std::sort_heap(out, out + k, better);
}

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

}  // namespace

Output::Output(std::shared_ptr<Matrix> matrix, std::shared_ptr<Table> exact)
    : matrix_(matrix), exact_(exact) {
  require(exact->rows == matrix->outputs && exact->width == matrix->inputs,
          "the table does not match the matrix");
}

void Output::check(const Query& query, int rows) const {
  const int vocabulary = matrix_->outputs;
  require(query.row >= 0 && query.row < rows, "a query's row is outside the batch");
  require(query.k >= 1 && query.k <= vocabulary, "a query's k is out of range");
  require(query.forced >= -1 && query.forced < vocabulary, "a forced token is invalid");
  require(query.repeated >= 0 && query.banned >= 0, "a query's edits are misshapen");
}

Candidates Output::choose(const float* states, int rows, int width, std::span<const Query> queries,
                          std::span<const int32_t> edits) const {
  require(width == matrix_->inputs, "the states do not match the output matrix");
  const size_t vocabulary = matrix_->outputs;
  std::vector<size_t> first_edits = {0};
  int ranks = 1;
  size_t most_drawn_from = 0;
  for (const Query& query : queries) {
    check(query, rows);
    first_edits.push_back(first_edits.back() + query.repeated + query.banned);
    ranks = std::max(ranks, query.answers());
    if (query.temperature > 0) most_drawn_from = std::max<size_t>(most_drawn_from, query.k);
  }
  require(first_edits.back() == edits.size(), "the edits do not match the queries");
  for (int32_t token : edits) require(size_t(token) < vocabulary, "an edited token is unknown");
  const size_t total = queries.size() * ranks;
  Candidates out{ranks, std::vector<int32_t>(total), std::vector<float>(total, -INFINITY),
                 std::vector<float>(total)};
  // For each row: the edited scores, and then for a draw 2k doubles, k tokens and k scores.
  const size_t scratch_floats = round_up(vocabulary, kMaxLanes) + 6 * most_drawn_from;

  const int count = int(queries.size());
  const int chunk =
      count ? round_up(ceil_div(count, ceil_div(count, kRowsAtOnce)), runtime().kernels.row_tile)
            : 1;
  for (int done = 0; done < count; done += chunk) {
    const int n = std::min(chunk, count - done);
    float* logits = runtime().logits.reserve(n * (vocabulary + width));
    float* x = logits + n * vocabulary;
    for (int i = 0; i < n; ++i) {
      std::copy_n(states + size_t(queries[done + i].row) * width, width, x + i * width);
    }
    matrix_->multiply(x, n, logits);
    runtime().for_tasks(n, scratch_floats, [&](int i, float* scratch) {
      choose_one(x + i * width, logits + i * vocabulary, queries[done + i],
                 edits.data() + first_edits[done + i], scratch, out, size_t(done + i) * ranks);
    });
  }
  return out;
}

void Output::choose_one(const float* state, float* logits, const Query& query, const int32_t* edits,
                        float* scratch, Candidates& out, size_t first) const {
  const Kernels& kernels = runtime().kernels;
  const int vocabulary = matrix_->outputs;
  int32_t* tokens = &out.tokens[first];

  int32_t likeliest[kRescored];
  const int rescored = std::min(kRescored, vocabulary);
  top(kernels, logits, vocabulary, rescored, likeliest);
  for (int32_t token : std::span(likeliest, rescored)) {
    logits[token] = kernels.dot(state, exact_->row(token), exact_->width) + matrix_->bias(token);
  }

  const float log_sum_exp = kernels.log_softmax(logits, vocabulary);
  const float* logprobs = logits;
  if (!std::isfinite(log_sum_exp)) {
    std::fill_n(&out.scores[first], query.answers(), NAN);
    std::fill_n(&out.logprobs[first], query.answers(), NAN);
    return;
  }
  if (query.forced >= 0) {
    tokens[0] = query.forced;
    out.scores[first] = 0;
    out.logprobs[first] = logprobs[query.forced];
    return;
  }

  const float* scores = logprobs;
  if (query.repeated || query.banned) {
    std::copy_n(logprobs, vocabulary, scratch);
    const float origin = query.scoring == Scoring::kLogits ? log_sum_exp : 0;
    const float penalty = float(query.penalty);
    for (int32_t token : std::span(edits, query.repeated)) {
      const float value = logprobs[token] + origin;
      scratch[token] = (value < 0 ? value * penalty : value / penalty) - origin;
    }
    for (int32_t token : std::span(edits + query.repeated, query.banned))
      scratch[token] = -INFINITY;
    if (query.scoring == Scoring::kRenormalized &&
        kernels.find_above(scratch, 0, vocabulary, -INFINITY) < vocabulary) {
      kernels.log_softmax(scratch, vocabulary);
    }
    scores = scratch;
  }

  if (query.temperature > 0) {
    auto* weights = reinterpret_cast<double*>(scratch + round_up(vocabulary, kMaxLanes));
    auto* best = reinterpret_cast<int32_t*>(weights + 2 * size_t(query.k));
    auto* best_scores = reinterpret_cast<float*>(best + query.k);
    if (query.k < vocabulary) {
      top(kernels, scores, vocabulary, query.k, best);
    } else {
      std::iota(best, best + vocabulary, 0);
    }
    std::transform(best, best + query.k, best_scores, [&](int32_t token) { return scores[token]; });
    tokens[0] = best[draw(best_scores, query.k, query, weights)];
  } else {
    top(kernels, scores, vocabulary, query.k, tokens);
  }
  for (int i = 0; i < query.answers(); ++i) {
    out.scores[first + i] = scores[tokens[i]];
    out.logprobs[first + i] = logprobs[tokens[i]];
  }
}

}  // namespace heedful
