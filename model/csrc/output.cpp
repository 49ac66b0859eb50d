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

}  // namespace

Output::Output(std::shared_ptr<Matrix> matrix, std::shared_ptr<Table> exact)
    : matrix_(matrix), exact_(exact) {
  require(exact->rows == matrix->outputs && exact->width == matrix->inputs,
          "the table does not match the matrix");
}

void Output::check(const Query& query, int rows) const {
  const int vocabulary = matrix_->outputs;
  auto known = [&](int32_t token) { return token >= 0 && token < vocabulary; };
  require(query.row >= 0 && query.row < rows, "a query's row is outside the batch");
  require(query.k >= 1 && query.k <= vocabulary, "a query's k is out of range");
  require(query.forced == -1 || (known(query.forced) && query.k == 1), "a forced token is invalid");
  require(std::all_of(query.banned.begin(), query.banned.end(), known),
          "a banned token is unknown");
  require(std::all_of(query.repeated.begin(), query.repeated.end(), known),
          "a repeated token is unknown");
}

Candidates Output::choose(const float* states, int rows, int width,
                          std::span<const Query> queries) const {
  require(width == matrix_->inputs, "the states do not match the output matrix");
  std::vector<size_t> firsts = {0};
  for (const Query& query : queries) {
    check(query, rows);
    firsts.push_back(firsts.back() + query.k);
  }
  const size_t total = firsts.back(), vocabulary = matrix_->outputs;
  Candidates out{std::vector<int32_t>(total), std::vector<float>(total), std::vector<float>(total)};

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
    runtime().for_tasks(n, vocabulary, [&](int i, float* scratch) {
      choose_one(x + i * width, logits + i * vocabulary, queries[done + i], scratch, out,
                 firsts[done + i]);
    });
  }
  return out;
}

void Output::choose_one(const float* state, float* logits, const Query& query, float* scratch,
                        Candidates& out, size_t first) const {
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
    std::fill_n(&out.scores[first], query.k, NAN);
    std::fill_n(&out.logprobs[first], query.k, NAN);
    return;
  }
  if (query.forced >= 0) {
    tokens[0] = query.forced;
    out.logprobs[first] = logprobs[query.forced];
    return;
  }

  const float* scores = logprobs;
  if (!query.repeated.empty() || !query.banned.empty()) {
    std::copy_n(logprobs, vocabulary, scratch);
    const float origin = query.scoring == Scoring::kLogits ? log_sum_exp : 0;
    for (int32_t token : query.repeated) {
      const float value = logprobs[token] + origin;
      scratch[token] = (value < 0 ? value * query.penalty : value / query.penalty) - origin;
    }
    for (int32_t token : query.banned) scratch[token] = -INFINITY;
    if (query.scoring == Scoring::kRenormalized &&
        kernels.find_above(scratch, 0, vocabulary, -INFINITY) < vocabulary) {
      kernels.log_softmax(scratch, vocabulary);
    }
    scores = scratch;
  }

  if (query.k < vocabulary) {
    top(kernels, scores, vocabulary, query.k, tokens);
  } else {
    std::iota(tokens, tokens + vocabulary, 0);
  }
  for (int i = 0; i < query.k; ++i) {
    out.scores[first + i] = scores[tokens[i]];
    out.logprobs[first + i] = logprobs[tokens[i]];
  }
}

}  // namespace heedful
