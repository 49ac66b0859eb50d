// Weight matrices: packed for products, or plain for looking up rows.
#pragma once

#include <memory>
#include <vector>

#include "runtime.h"

namespace heedful {

// What happens to a product before it is stored. `times` and `plus` are shaped like the output.
struct Epilogue {
  Activation activation = Activation::kNone;
  const float* times = nullptr;
  const float* plus = nullptr;
  Summary* summaries = nullptr;  // out: [row, chunk], made while the outputs are still in the cache
  float cap = 0;                 // the soft cap of outputs that are summarized, or 0
};

struct Weights {
  const float* values;  // [outputs, inputs]
  int outputs, inputs;
  std::vector<float> bias;  // may be empty
};

// In int8 that is int8. In float32 it is the smallest format that holds every weight exactly.
Format usual_format(const Runtime&, const Weights&);

class Matrix {
 public:
  Matrix(Runtime&, const Weights&, Format);

  // From x, [rows, inputs], to out, [rows, outputs]. If x may be mostly zeros, it looks for them.
  void multiply(const float* x, int rows, float* out, Epilogue = {}, bool has_zeros = false) const;

  float bias(int output) const { return bias_.empty() ? 0 : bias_[output]; }

  Runtime& runtime;
  const ProductKernels& kernels;
  const int outputs, inputs;

 private:
  std::shared_ptr<uint8_t> panels_;
  std::vector<float> bias_;
  std::vector<float>
      gains_;  // of integers: each input is multiplied by one, and its weights divided
};

class Table {
 public:
  Table(Runtime&, const float* values, int rows, int width);

  const std::byte* row(int index) const { return values_.get() + index * row_bytes; }

  const Runtime& runtime;
  const int rows, width;
  const size_t row_bytes;

 private:
  std::shared_ptr<std::byte> values_;
};

}  // namespace heedful
