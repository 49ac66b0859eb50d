// Guesses at an output's next tokens, on the bet that it goes on copying its source.
#pragma once

#include <array>
#include <cmath>

#include "../batch.h"

namespace heedful {

// The end of an output, found in the source.
struct Match {
  int length = 0;  // of the tokens that agree
  int next = 0;    // where the source goes on from them
};

// The longest match. Of equal ones it takes the first from `from` on, since copying runs forward.
inline Match find_match(Ids source, Ids output, int from) {
  constexpr int kLongEnough = 8;
  const int size = int(source.size()), most = std::min(kLongEnough, int(output.size()));
  Match best{0, from};
  for (int i = 0; i < size && best.length < most; ++i) {
    const int next = from + i < size ? from + i : from + i - size;
    int length = 0;
    while (length < std::min(most, next) && source[next - 1 - length] == output.rbegin()[length])
      ++length;
    if (length > best.length) best = {length, next};
  }
  return best;
}

// How often one request has gone on copying, by the length of its match. Every step counts,
// drafted or not, so a request that has stopped drafting can earn it again.
class HitRates {
 public:
  // A draft for several hypotheses is a hit only if all of them follow it.
  explicit HitRates(int hypotheses) {
    for (int i = 0; i < kKinds; ++i) {
      hits_[i] = kPriorTries * std::pow(kUsual[i], hypotheses);
      tries_[i] = kPriorTries;
    }
  }

  double after(int matched) const { return hits_[kind(matched)] / tries_[kind(matched)]; }

  void count(int matched, bool is_hit) {
    hits_[kind(matched)] = kPastWeight * hits_[kind(matched)] + is_hit;
    tries_[kind(matched)] = kPastWeight * tries_[kind(matched)] + 1;
  }

 private:
  static constexpr int kKinds = 3;                             // matches of 1, 2, and more tokens
  static constexpr double kUsual[kKinds] = {0.25, 0.6, 0.85};  // over translating and summarizing
  static constexpr double kPriorTries = 3, kPastWeight = 0.95;

  static int kind(int matched) { return std::min(matched, kKinds) - 1; }

  std::array<double, kKinds> hits_, tries_;
};

}  // namespace heedful
