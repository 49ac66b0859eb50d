#include "program.h"

namespace heedful {

Program::Program(Runtime& runtime, int input_width) : runtime(runtime) {
  require(input_width >= 0, "the input's width is negative");
  write(input_width);
}

int Program::width_of(Value value) const {
  require(value >= 0 && size_t(value) < values_.size(), "an operand is unknown");
  return values_[value].width;
}

void Program::read(Value value, int width) {
  require(width_of(value) == width, "an operand has the wrong width");
  values_[value].last_use = steps_.size();
  row_floats_ = 0;
}

void Program::use(const Heads& heads, const Cache& cache) {
  require(&cache.runtime == &runtime, "the cache belongs to another runtime");
  require(heads.layer < cache.layers && heads.kv_count() == cache.heads && heads.d_k == cache.d_k,
          "the heads do not match the cache");
  cache_slots_ = std::min(cache_slots_, cache.slots);
}

Value Program::write(int width) {
  values_.push_back({width, steps_.size(), steps_.size()});
  row_floats_ = 0;
  return Value(values_.size() - 1);
}

Value Program::embed(std::shared_ptr<Table> tokens, float scale, std::shared_ptr<Table> positions,
                     int fixed_token, std::shared_ptr<Table> fixed_row) {
  const int width = tokens->width;
  for (const auto& table : {tokens, positions, fixed_row}) {
    require(!table || table->width == width, "the tables differ in width");
    require(!table || &table->runtime == &runtime, "a table belongs to another runtime");
  }
  const Value out = write(width);
  steps_.push_back([=, this](const Batch& batch) {
    for (int row = 0; row < batch.rows(); ++row) {
      require(batch.tokens[row] >= 0 && batch.tokens[row] < tokens->rows, "a token is unknown");
      require(!positions || batch.positions[row] < positions->rows, "a position is too high");
    }
    std::vector<float> place(width);
    for (int row = 0; row < batch.rows(); ++row) {
      float* x = at(out) + size_t(row) * width;
      const bool is_fixed = fixed_row && batch.tokens[row] == fixed_token;
      runtime.storage.load(is_fixed ? fixed_row->row(0) : tokens->row(batch.tokens[row]), width, x);
      for (int i = 0; i < width; ++i) x[i] *= scale;
      if (!positions || is_fixed) continue;
      runtime.storage.load(positions->row(batch.positions[row]), width, place.data());
      for (int i = 0; i < width; ++i) x[i] += place[i];
    }
  });
  return out;
}

Value Program::norm(Value x, std::vector<float> weight, std::vector<float> bias, float epsilon) {
  const int width = int(weight.size());
  require(width > 0 && (bias.empty() || bias.size() == weight.size()), "a norm is misshapen");
  read(x, width);
  const Value out = write(width);
  steps_.push_back([=, this](const Batch& batch) {
    runtime.for_rows(batch.rows(), width / 4 + 1, [&](size_t row) {
      runtime.kernels.normalize(at(x) + row * width, width, weight.data(),
                                bias.empty() ? nullptr : bias.data(), epsilon,
                                at(out) + row * width);
    });
  });
  return out;
}

Value Program::add(Value x, Value y) {
  const int width = width_of(x);
  read(x, width);
  read(y, width);
  const Value out = write(width);
  steps_.push_back([=, this](const Batch& batch) {
    runtime.for_rows(batch.rows(), width / 8 + 1, [&](size_t row) {
      const size_t first = row * width;
      std::transform(at(x) + first, at(x) + first + width, at(y) + first, at(out) + first,
                     std::plus());
    });
  });
  return out;
}

// Calls change(position, head, from, to) for each of a row's first heads.
template <typename F>
Value Program::change_heads(Value x, int heads, int d_k, F change) {
  const int width = width_of(x);
  require(heads > 0 && d_k > 0 && heads <= width / d_k, "an operand lacks those heads");
  read(x, width);
  const Value out = write(width);
  steps_.push_back([=, this](const Batch& batch) {
    runtime.for_rows(batch.rows(), width / 4 + 1, [&](size_t row) {
      const float* from = at(x) + row * width;
      float* to = at(out) + row * width;
      for (int head = 0; head < heads; ++head)
        change(batch.positions[row], head, from + head * d_k, to + head * d_k);
      std::copy(from + heads * d_k, from + width, to + heads * d_k);
    });
  });
  return out;
}

Value Program::norm_heads(Value x, std::vector<float> weights, int d_k, float epsilon) {
  auto change = [=, this](int, int head, const float* from, float* to) {
    runtime.kernels.normalize(from, d_k, &weights[head * d_k], nullptr, epsilon, to);
  };
  return change_heads(x, int(weights.size()) / std::max(d_k, 1), d_k, change);
}

Value Program::rotate(Value x, int heads, std::shared_ptr<Rotation> rotation) {
  steps_.push_back([=](const Batch& batch) { rotation->reach(std::ranges::max(batch.positions)); });
  auto change = [=](int position, int, const float* from, float* to) {
    rotation->turn(from, position, to);
  };
  return change_heads(x, heads, rotation->d_k(), change);
}

Value Program::linear(Value x, std::shared_ptr<Matrix> matrix, Sites sites, Activation activation,
                      std::optional<Value> times, std::optional<Value> plus) {
  require(sites.first >= 0 && sites.count >= 0, "a site is negative");
  require(&matrix->runtime == &runtime, "the matrix belongs to another runtime");
  read(x, matrix->inputs);
  if (times) read(*times, matrix->outputs);
  if (plus) read(*plus, matrix->outputs);
  const Value out = write(matrix->outputs);
  values_[out].has_zeros = activation == Activation::kRelu && !plus;
  steps_.push_back([=, this](const Batch&) {
    adapted_->multiply(*matrix, sites, at(x), at(out), {activation, at(times), at(plus)},
                       values_[x].has_zeros);
  });
  return out;
}

Value Program::encoder_attention(Value qkv, const Heads& heads) {
  read(qkv, heads.qkv_width());
  const Value out = write(heads.width());
  encoder_attentions_.push_back(steps_.size());
  steps_.push_back([=, this](const Batch& batch) {
    attend_packed(runtime, heads, batch, part_, at(qkv), at(out));
    mask_heads(heads, batch.runs, at(out));
  });
  return out;
}

Value Program::decoder_attention(Value qkv, const Heads& heads, std::shared_ptr<Cache> cache) {
  use(heads, *cache);
  const int stride = heads.qkv_width();
  read(qkv, stride);
  const Value out = write(heads.width());
  steps_.push_back([=, this](const Batch& batch) {
    require(!heads.merged || !batch.source_runs.empty(), "the batch names no sources");
    heedful::write_kv(runtime, heads, *cache, batch, at(qkv) + heads.width(), stride);
    attend_cached(runtime, heads, *cache, batch, batch.runs, true, at(qkv), stride, at(out));
    mask_heads(heads, batch.runs, at(out));
    if (heads.merged) mask_heads(heads, batch.source_runs, at(out));
  });
  return out;
}

Value Program::cross_attention(Value q, const Heads& heads, std::shared_ptr<Cache> cache) {
  use(heads, *cache);
  read(q, heads.width());
  const Value out = write(heads.width());
  steps_.push_back([=, this](const Batch& batch) {
    require(!batch.source_runs.empty(), "the batch names no sources");
    attend_cached(runtime, heads, *cache, batch, batch.source_runs, false, at(q), heads.width(),
                  at(out));
    mask_heads(heads, batch.source_runs, at(out));
  });
  return out;
}

void Program::write_kv(Value kv, const Heads& heads, std::shared_ptr<Cache> cache) {
  use(heads, *cache);
  read(kv, 2 * heads.kv_width());
  steps_.push_back([=, this](const Batch& batch) {
    heedful::write_kv(runtime, heads, *cache, batch, at(kv), 2 * heads.kv_width());
  });
}

// Gives each value the lowest place that no value still in use overlaps.
void Program::plan() {
  for (size_t i = 0; i < values_.size(); ++i) {
    Place& value = values_[i];
    const size_t size = round_up(value.width, kMaxLanes);
    value.offset = 0;
    for (size_t j = 0; j < i;) {
      const Place& other = values_[j++];
      const size_t end = other.offset + round_up(other.width, kMaxLanes);
      if (other.last_use >= value.made && value.offset < end &&
          other.offset < value.offset + size) {
        value.offset = end;
        j = 0;
      }
    }
    row_floats_ = std::max(row_floats_, value.offset + size);
  }
}

const float* Program::run(const Batch& batch, const float* input, Scratch<float>& registers,
                          Part part) {
  require(part.index >= 0 && part.index < part.count, "there is no such part");
  require(part.count == 1 || can_pause(), "the program cannot pause");
  auto is_outside = [&](int32_t slot) { return slot < 0 || slot >= cache_slots_; };
  require(std::ranges::none_of(batch.slots, is_outside), "a slot is outside the cache");
  if (!row_floats_) plan();
  const size_t rows = batch.rows();
  float* floats = registers.reserve(rows * row_floats_);
  for (Place& value : values_) value.data = floats + rows * value.offset;
  if (part.index == 0) std::copy_n(input, rows * input_width(), at(0));

  const AdaptedRows adapted(runtime, batch);
  part_ = part;
  adapted_ = &adapted;
  const size_t first = part.index == 0 ? 0 : encoder_attentions_[0];
  const size_t end = part.index + 1 == part.count ? steps_.size() : encoder_attentions_[0] + 1;
  for (size_t step = first; step < end; ++step) steps_[step](batch);
  return values_.back().data;
}

}  // namespace heedful
