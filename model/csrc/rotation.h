// Rotary positions: each pair of a head's values is turned by its position times the pair's rate.
#pragma once

#include <cmath>
#include <vector>

namespace heedful {

// Layers that turn at the same rates share one, and with it their cosines and sines.
class Rotation {
 public:
  explicit Rotation(std::vector<float> rates) : rates_(std::move(rates)) {}

  int d_k() const { return 2 * int(rates_.size()); }

  // Computes the positions up to this one, unless that has been done.
  void reach(int last) {
    const size_t pairs = rates_.size(), known = table_.size() / d_k();
    if (size_t(last) < known) return;
    table_.resize((size_t(last) + 1) * d_k());
    for (size_t position = known; position <= size_t(last); ++position) {
      for (size_t i = 0; i < pairs; ++i) {
        const float angle = float(position) * rates_[i];  // rounded, as Transformers rounds it
        table_[position * d_k() + i] = std::cos(angle);
        table_[position * d_k() + pairs + i] = std::sin(angle);
      }
    }
  }

  // A pair is one value of the head's first half, and the same of its second.
  void turn(const float* head, int position, float* out) const {
    const size_t pairs = rates_.size();
    const float *cosines = &table_[size_t(position) * d_k()], *sines = cosines + pairs;
    for (size_t i = 0; i < pairs; ++i) out[i] = head[i] * cosines[i] - head[pairs + i] * sines[i];
    for (size_t i = 0; i < pairs; ++i)
      out[pairs + i] = head[pairs + i] * cosines[i] + head[i] * sines[i];
  }

 private:
  const std::vector<float> rates_;
  std::vector<float> table_;  // [position, cosine or sine, pair]
};

}  // namespace heedful
