// A recorded list of layer calls, replayed for any batch without Python.
#pragma once

#include <climits>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "adapter.h"
#include "attention.h"
#include "matrix.h"
#include "rotation.h"

namespace heedful {

// Names one intermediate result, [rows, width].
using Value = int;

// Each recording method checks its operands, and returns the value that the call will produce.
// A program's result is the last such value.
class Program {
 public:
  // The input is value 0. A program that starts from tokens has an `input_width` of 0.
  Program(Runtime&, int input_width);

  Value embed(std::shared_ptr<Table> tokens, float scale, std::shared_ptr<Table> positions,
              int fixed_token, std::shared_ptr<Table> fixed_row);
  Value norm(Value x, std::vector<float> weight, std::vector<float> bias, float epsilon);
  Value add(Value x, Value y);
  // These two change the first heads of each row, and copy the rest. `weights` is [head, d_k].
  Value norm_heads(Value x, std::vector<float> weights, int d_k, float epsilon);
  Value rotate(Value x, int heads, std::shared_ptr<Rotation>);
  Value linear(Value x, std::shared_ptr<Matrix>, Sites, Activation, std::optional<Value> times,
               std::optional<Value> plus);
  Value encoder_attention(Value qkv, const Heads&);
  Value decoder_attention(Value qkv, const Heads&, std::shared_ptr<Cache>);
  Value cross_attention(Value q, const Heads&, std::shared_ptr<Cache>);
  void write_kv(Value kv, const Heads&, std::shared_ptr<Cache>);

  int input_width() const { return values_.front().width; }
  int result_width() const { return values_.back().width; }

  bool can_pause() const { return encoder_attentions_.size() == 1; }

  // Returns the result, which lasts until `registers` are used again. A program that can pause may
  // run in parts, in order and with the same registers. The result is whole after the last.
  const float* run(const Batch&, const float* input, Scratch<float>& registers, Part = {});

  Runtime& runtime;

 private:
  struct Place {
    int width;
    size_t made, last_use;   // the step that writes it, and the last that reads it
    bool has_zeros = false;  // whether it comes from a ReLU
    size_t offset = 0;       // in floats per row
    float* data = nullptr;
  };

  int width_of(Value) const;
  void read(Value, int width);
  template <typename F>
  Value change_heads(Value x, int heads, int d_k, F change);
  void use(const Heads&, const Cache&);
  Value write(int width);
  float* at(std::optional<Value> value) const { return value ? values_[*value].data : nullptr; }
  void plan();

  std::vector<std::function<void(const Batch&)>> steps_;
  std::vector<size_t> encoder_attentions_;  // which of the steps
  Part part_;                               // that is running
  const AdaptedRows* adapted_ = nullptr;    // of the batch that is running
  int cache_slots_ = INT_MAX;               // of the smallest cache that it uses
  std::vector<Place> values_;
  size_t row_floats_ = 0;  // what all live values need per row; 0 until planned
};

}  // namespace heedful
