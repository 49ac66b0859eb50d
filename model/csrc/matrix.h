// Weight matrices: packed in 8 bits for products, or in 16 for looking up rows.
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
};

class Matrix {
 public:
  // `weight` is [outputs, inputs]. `bias` may be empty.
  Matrix(Runtime&, const float* weight, int outputs, int inputs, std::vector<float> bias);

  // From x, [rows, inputs], to out, [rows, outputs].
  void multiply(const float* x, int rows, float* out, Epilogue = {}) const;

  float bias(int output) const { return bias_.empty() ? 0 : bias_[output]; }

  Runtime& runtime;  // whose instruction set the packing suits
  const int outputs, inputs;

 private:
  std::shared_ptr<uint8_t> panels_;
  std::vector<float> bias_;
};

class Table {
 public:
  Table(Runtime&, const float* values, int rows, int width);

  const Half* row(int index) const { return values_.get() + size_t(index) * width; }

  const int rows, width;

 private:
  std::shared_ptr<Half> values_;
};

}  // namespace heedful
