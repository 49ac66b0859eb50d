#include "matrix.h"

namespace heedful {
namespace {

constexpr int kMaxInputs = 1 << 17;     // leaves each block a useful share of the multipliers
constexpr int kChunkBytes = 160 << 10;  // of quantized rows, which stay in L2 while panels pass
constexpr int kTaskWork = 2 << 20;      // multiply-adds: some tens of microseconds
constexpr int kTasksPerThread = 4;      // at least, so that threads finish together

}  // namespace

Matrix::Matrix(Runtime& runtime, const float* weight, int outputs, int inputs,
               std::vector<float> biases)
    : runtime(runtime), outputs(outputs), inputs(inputs), bias_(std::move(biases)) {
  require(outputs > 0 && inputs > 0 && inputs <= kMaxInputs, "a matrix is empty or too wide");
  require(bias_.empty() || bias_.size() == size_t(outputs), "the bias does not match the matrix");
  const Kernels& kernels = runtime.kernels;
  const int panels = ceil_div(outputs, kernels.panel);
  const size_t bytes = panel_bytes(kernels.panel, ceil_div(inputs, kBlock));
  panels_ = runtime.weights.allocate<uint8_t>(panels * bytes);
  runtime.pool.run(panels, [&](int panel, int) {
    for (int column = 0; column < kernels.panel; ++column) {
      // The last panel is filled up with copies, whose results are dropped.
      const int output = std::min(panel * kernels.panel + column, outputs - 1);
      kernels.pack(weight + size_t(output) * inputs, inputs, bias(output),
                   panels_.get() + panel * bytes, column);
    }
  });
}

void Matrix::multiply(const float* x, int rows, float* out, Epilogue epilogue) const {
  const Kernels& kernels = runtime.kernels;
  const int blocks = ceil_div(inputs, kBlock);
  Block* quantized = runtime.blocks.reserve(size_t(rows) * blocks);
  float* units = runtime.units.reserve(rows);
  runtime.for_rows(rows, inputs, [&](size_t row) {
    units[row] = kernels.quantize(x + row * inputs, inputs, quantized + row * blocks);
  });

  const Product product{.x = quantized,
                        .units = units,
                        .blocks = blocks,
                        .panels = panels_.get(),
                        .columns = outputs,
                        .prefetch = runtime.prefetch,
                        .activation = epilogue.activation,
                        .times = epilogue.times,
                        .plus = epilogue.plus,
                        .out = out};
  const int chunks = ceil_div(rows, ceil_div(kChunkBytes, blocks * sizeof(Block)));
  const int chunk = round_up(ceil_div(rows, chunks), kernels.row_tile);
  const int panels = ceil_div(outputs, kernels.panel);
  const int band = std::min(ceil_div(kTaskWork, chunk * inputs * kernels.panel),
                            ceil_div(panels * chunks, kTasksPerThread * runtime.pool.threads()));
  const int bands = ceil_div(panels, band);
  runtime.pool.run(ceil_div(rows, chunk) * bands, [&](int task, int) {
    const int row = task / bands * chunk, panel = task % bands * band;
    kernels.multiply(product, row, std::min(rows, row + chunk), panel,
                     std::min(panels, panel + band));
  });
}

Table::Table(Runtime& runtime, const float* values, int rows, int width)
    : rows(rows), width(width) {
  require(rows > 0 && width > 0, "a table is empty");
  values_ = runtime.weights.allocate<Half>(size_t(rows) * width);
  runtime.for_rows(rows, width, [&](size_t row) {
    runtime.kernels.to_halves(values + row * width, width, values_.get() + row * width);
  });
}

}  // namespace heedful
