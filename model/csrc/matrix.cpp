#include "matrix.h"

#include <cmath>
#include <numeric>

namespace heedful {
namespace {

constexpr int kChunkBytes = 160 << 10;  // of staged rows, which stay in L2 while panels pass
constexpr int kLeastChunk = 48;         // rows, to repay the reading of a panel
constexpr int kTaskPanels = 8;
constexpr int kTaskWork = 2 << 20;  // multiply-adds: some tens of microseconds
constexpr int kTasksPerThread = 4;  // at least, so that threads finish together

// Some inputs have far larger weights than others, and would set the scale for all. Dividing each
// input's weights by their norm evens them out, but moves the unevenness into the activations. So
// 8-bit weights take the square root, and share it with them. 4-bit ones need all of the gain.
std::vector<float> input_gains(Runtime& runtime, const Weights& weights, Format format) {
  constexpr int kStrip = 64;
  const int inputs = weights.inputs;
  std::vector<double> squares(inputs);
  runtime.pool.run(ceil_div(inputs, kStrip), [&](int strip, int) {
    const int first = strip * kStrip, count = std::min(kStrip, inputs - first);
    double sums[kStrip] = {};
    for (size_t output = 0; output < size_t(weights.outputs); ++output) {
      const float* row = weights.values + output * inputs + first;
      for (int i = 0; i < count; ++i) sums[i] += double(row[i]) * row[i];
    }
    std::copy_n(sums, count, &squares[first]);
  });
  const double mean = std::accumulate(squares.begin(), squares.end(), 0.0) / inputs;
  std::vector<float> gains(round_up(inputs, kBlock), 1);
  for (int i = 0; i < inputs && mean > 0 && mean < INFINITY; ++i) {
    const double norm = std::sqrt(std::max(squares[i] / mean, 1e-8));
    gains[i] = float(format == Format::kInt4 ? norm : std::sqrt(norm));
  }
  return gains;
}

}  // namespace

Format usual_format(const Runtime& runtime, const Weights& weights) {
  if (runtime.precision == Precision::kInt8) return Format::kInt8;
  const size_t count = size_t(weights.outputs) * weights.inputs;
  for (Format format : {Format::kBfloat16, Format::kFloat16}) {
    if (runtime.kernels.products[int(format)].holds(weights.values, count)) return format;
  }
  return Format::kFloat32;
}

Matrix::Matrix(Runtime& runtime, const Weights& weights, Format format)
    : runtime(runtime),
      kernels(runtime.kernels.products[int(format)]),
      outputs(weights.outputs),
      inputs(weights.inputs),
      bias_(weights.bias) {
  require(outputs > 0 && inputs > 0 && inputs <= kMaxInputs, "a matrix is empty or too wide");
  require(bias_.empty() || bias_.size() == size_t(outputs), "the bias does not match the matrix");
  if (format <= Format::kInt8) gains_ = input_gains(runtime, weights, format);
  const int columns = runtime.kernels.panel, panels = ceil_div(outputs, columns);
  const size_t bytes = panel_bytes(columns, ceil_div(inputs, kBlock), kernels.bits);
  panels_ = runtime.weights.allocate<uint8_t>(panels * bytes);
  runtime.for_tasks(panels, inputs, [&](int panel, float* evened) {
    for (int column = 0; column < columns; ++column) {
      // The last panel is filled up with copies, whose results are dropped.
      const int output = std::min(panel * columns + column, outputs - 1);
      const float* row = weights.values + size_t(output) * inputs;
      if (!gains_.empty()) std::transform(row, row + inputs, gains_.data(), evened, std::divides());
      kernels.pack(gains_.empty() ? row : evened, inputs, bias(output),
                   panels_.get() + panel * bytes, column);
    }
  });
}

void Matrix::multiply(const float* x, int rows, float* out, Epilogue epilogue,
                      bool has_zeros) const {
  const int blocks = ceil_div(inputs, kBlock), columns = runtime.kernels.panel;
  const size_t row_bytes = kernels.row_bytes(blocks, has_zeros);
  std::byte* staged = runtime.staged.reserve(rows * row_bytes);
  std::atomic<int64_t> steps = 0;
  runtime.for_rows(rows, inputs, [&](size_t row) {
    kernels.stage(x + row * inputs, gains_.data(), inputs, staged + row * row_bytes);
    if (has_zeros) steps += kernels.list_nonzero(staged + row * row_bytes, blocks);
  });

  // With very few rows a dense product waits for memory, so it is no cheaper on any CPU.
  const int sparse_cost = std::min(kernels.sparse_cost, 1 + 2 * rows);
  const Product product{
      .x = staged,
      .row_bytes = row_bytes,
      .blocks = blocks,
      .sparse = has_zeros && sparse_cost * kernels.step * steps < int64_t(rows) * inputs,
      .panels = panels_.get(),
      .columns = outputs,
      .prefetch = runtime.prefetch,
      .activation = epilogue.activation,
      .times = epilogue.times,
      .plus = epilogue.plus,
      .out = out};
  // A task is a chunk of rows and a band of panels. Only parts of a sparse row are read.
  const int fitting = std::max(kLeastChunk, kChunkBytes / int(row_bytes));
  const int chunks = ceil_div(rows, product.sparse ? 2 * fitting : fitting);
  const int chunk = round_up(ceil_div(rows, chunks), kernels.row_tile);
  const int panels = ceil_div(outputs, columns);
  const int enough = std::min(std::max(kTaskPanels, ceil_div(kTaskWork, chunk * inputs * columns)),
                              ceil_div(panels * chunks, kTasksPerThread * runtime.pool.threads()));
  const int band = epilogue.summaries ? round_up(enough, kSummarized / columns) : enough;
  const int bands = ceil_div(panels, band);
  auto run_task = [&](int task, int) {
    const int row = task / bands * chunk, row_end = std::min(rows, row + chunk);
    const int panel = task % bands * band, panel_end = std::min(panels, panel + band);
    kernels.multiply(product, row, row_end, panel, panel_end);
    for (size_t r = row; epilogue.summaries && r < size_t(row_end); ++r) {
      for (int first = panel * columns; first < panel_end * columns; first += kSummarized) {
        float* values = out + r * outputs + first;
        const int count = std::min(kSummarized, outputs - first);
        if (epilogue.cap) runtime.kernels.soft_cap(values, count, epilogue.cap);
        epilogue.summaries[r * ceil_div(outputs, kSummarized) + first / kSummarized] =
            runtime.kernels.summarize(values, count);
      }
    }
  };
  runtime.pool.run(ceil_div(rows, chunk) * bands, run_task);
}

Table::Table(Runtime& runtime, const float* values, int rows, int width)
    : runtime(runtime), rows(rows), width(width), row_bytes(size_t(width) * runtime.storage.bytes) {
  require(rows > 0 && width > 0, "a table is empty");
  values_ = runtime.weights.allocate<std::byte>(rows * row_bytes);
  runtime.for_rows(rows, width, [&](size_t row) {
    runtime.storage.store(values + row * width, width, values_.get() + row * row_bytes);
  });
}

}  // namespace heedful
