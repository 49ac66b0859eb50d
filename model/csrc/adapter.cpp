#include "adapter.h"

#include <numeric>
#include <span>

namespace heedful {
namespace {

std::vector<std::byte> stored(const Runtime& runtime, const float* values, int rows, int width) {
  const size_t row_bytes = size_t(width) * runtime.storage.bytes;
  std::vector<std::byte> bytes(rows * row_bytes);
  for (size_t row = 0; row < size_t(rows); ++row)
    runtime.storage.store(values + row * width, width, &bytes[row * row_bytes]);
  return bytes;
}

using Updates = std::span<const std::optional<LowRank>>;

Updates updates(const Adapter& adapter, Sites sites) {
  return std::span(adapter.by_site).subspan(sites.first, sites.count);
}

}  // namespace

LowRank::LowRank(const Runtime& runtime, const float* down, const float* up, int rank, int inputs,
                 int outputs, int first_output, float scale)
    : rank(rank),
      inputs(inputs),
      outputs(outputs),
      first_output(first_output),
      scale(scale),
      down(stored(runtime, down, rank, inputs)),
      up(stored(runtime, up, rank, outputs)) {}

std::shared_ptr<Adapter> Adapter::add_to(Runtime& runtime,
                                         std::vector<std::optional<LowRank>> by_site) {
  std::erase_if(runtime.adapters, [](const auto& entry) { return entry.second.expired(); });
  auto adapter = std::make_shared<Adapter>(Adapter{++runtime.adapters_added, std::move(by_site)});
  runtime.adapters[adapter->number] = adapter;
  return adapter;
}

AdaptedRows::AdaptedRows(const Runtime& runtime, const Batch& batch) : count_(batch.rows()) {
  if (std::ranges::count(batch.adapters, 0) == count_) return;
  std::vector<size_t> order(count_);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t row) { return batch.adapters[row]; });
  for (size_t row : order) {
    const int64_t number = batch.adapters[row];
    if (number && (adapters_.empty() || adapters_.back()->number != number)) {
      const auto found = runtime.adapters.find(number);
      adapters_.push_back(found == runtime.adapters.end() ? nullptr : found->second.lock());
      require(adapters_.back() != nullptr, "a row's adapter is unknown");
    }
    const Adapter* adapter = number ? adapters_.back().get() : nullptr;
    if (groups_.empty() || groups_.back().adapter != adapter ||
        groups_.back().count == LowRankProduct::kMaxRows)
      groups_.push_back({adapter});
    groups_.back().rows[groups_.back().count++] = row;
  }
}

void AdaptedRows::multiply(const Matrix& matrix, Sites sites, const float* x, float* out,
                           Epilogue epilogue, bool has_zeros) const {
  int64_t work = 0;  // the most multiply-adds of one update
  for (const auto& adapter : adapters_) {
    require(sites.first + sites.count <= std::ssize(adapter->by_site), "an adapter lacks a site");
    for (const auto& update : updates(*adapter, sites)) {
      if (!update) continue;
      require(update->inputs == matrix.inputs && update->first_output >= 0 &&
                  update->outputs <= matrix.outputs - update->first_output,
              "an adapter does not match the matrix");
      work = std::max(work, int64_t(update->rank) * (update->inputs + update->outputs));
    }
  }
  matrix.multiply(x, count_, out, work ? Epilogue() : epilogue, has_zeros);
  if (!work) return;

  Runtime& runtime = matrix.runtime;
  runtime.for_rows(int(groups_.size()), int(std::clamp<int64_t>(work / 8, 1, 4096)), [&](int i) {
    const auto& [adapter, count, rows] = groups_[i];
    for (const auto& update : adapter ? updates(*adapter, sites) : Updates()) {
      if (!update) continue;
      LowRankProduct product{count,         update->rank,        update->inputs,   update->outputs,
                             update->scale, update->down.data(), update->up.data()};
      for (int r = 0; r < count; ++r) {
        product.x[r] = x + rows[r] * matrix.inputs;
        product.out[r] = out + rows[r] * matrix.outputs + update->first_output;
      }
      runtime.storage.add_low_rank(product);
    }
    for (size_t row : std::span(rows, count)) {
      auto own = [&](auto* values) { return values ? values + row * matrix.outputs : nullptr; };
      runtime.kernels.finish_row(own(out), matrix.outputs, epilogue.activation, own(epilogue.times),
                                 own(epilogue.plus));
    }
  });
}

}  // namespace heedful
