// The layers and the output, from which Python builds a native back end.
#include "../dispatch.h"
#include "../output.h"
#include "batch.h"

namespace heedful {
namespace {

using Vector = std::optional<Array<const float, 1>>;
using Grid = Array<const float, 2>;

std::vector<float> floats_of(const auto& array) {
  return array ? values_of(*array) : std::vector<float>();
}

Weights weights_of(const Grid& values, const Vector& bias) {
  return {values.data(), extent(values.shape(0)), extent(values.shape(1)), floats_of(bias)};
}

nb::tuple decode(const Output& output, Program& program, const OwnedBatch& batch, nb::bytes records,
                 IdArray edits) {
  const std::vector<Query> queries = queries_of(records);
  return to_python(exclusively(program.runtime, [&] {
    return output.decode(program, batch, queries, {edits.data(), edits.size()});
  }));
}

auto run(Program& program, const OwnedBatch& batch, std::optional<Grid> x) {
  const size_t rows = batch.rows(), width = program.input_width();
  require(x ? x->shape(0) == rows && x->shape(1) == width : width == 0,
          "the input does not match the program and the batch");
  std::vector<float> result = exclusively(program.runtime, [&] {
    const float* values = program.run(batch, x ? x->data() : nullptr, program.runtime.registers);
    return std::vector(values, values + rows * program.result_width());
  });
  return to_numpy(std::move(result), rows, program.result_width());
}

void update(Program& program, const OwnedBatch& batch, Array<float, 2> x, Scratch<float>* registers,
            int part, int parts) {
  const size_t rows = batch.rows(), width = program.input_width();
  require(x.shape(0) == rows && x.shape(1) == width && size_t(program.result_width()) == width,
          "the input does not match the program and the batch");
  require(registers || parts == 1, "a program that pauses needs registers of its own");
  exclusively(program.runtime, [&] {
    Scratch<float>& space = registers ? *registers : program.runtime.registers;
    const float* values = program.run(batch, x.data(), space, {part, parts});
    if (part + 1 == parts) std::copy_n(values, x.size(), x.data());
  });
}

// A, Bᵀ, the first output and the scale.
using Update = std::optional<std::tuple<Grid, Grid, int, float>>;

std::shared_ptr<Adapter> adapt(Runtime& runtime, const std::vector<Update>& updates) {
  std::vector<std::optional<LowRank>> by_site(updates.size());
  for (size_t site = 0; site < updates.size(); ++site) {
    if (!updates[site]) continue;
    const auto& [down, up, first_output, scale] = *updates[site];
    require(down.shape(0) == up.shape(0) && down.size() && up.size(), "a factor is misshapen");
    by_site[site].emplace(runtime, down.data(), up.data(), extent(down.shape(0)),
                          extent(down.shape(1)), extent(up.shape(1)), first_output, scale);
  }
  return exclusively(runtime, [&] { return Adapter::add_to(runtime, std::move(by_site)); });
}

void make_heads(Heads* self, int layer, int count, int d_k, float scale, std::optional<Grid> bias,
                int group, float cap, std::optional<std::pair<int, int>> sides, bool merged) {
  require(layer >= 0 && count > 0 && count <= 4096 && d_k > 0 && d_k <= 4096 && group > 0 &&
              count % group == 0,
          "the heads' sizes are out of range");
  require(!bias ||
              (bias->shape(0) == size_t(count) && bias->shape(1) % 2 == 1 && group == 1 && !merged),
          "the position bias does not match the heads");
  auto side = [](int keys) { return std::clamp(keys, 0, Window::kAll); };
  const Window window = sides ? Window{side(sides->first), side(sides->second)} : Window();
  new (self) Heads{layer, count, d_k, scale, floats_of(bias), group, cap, window, merged};
}

}  // namespace

void bind_kernels(nb::module_& m) {
  m.def("supported_isas", [] {
    std::vector<std::string> names;
    for (const Kernels* kernels : supported_kernels()) names.push_back(kernels->isa);
    return names;
  });

  nb::enum_<Precision>(m, "Precision")
      .value("int8", Precision::kInt8)
      .value("float32", Precision::kFloat32);
  nb::enum_<Prefetch>(m, "Prefetch")
      .value("near", Prefetch::kNear)
      .value("far", Prefetch::kFar)
      .value("once", Prefetch::kOnce);
  nb::enum_<Activation>(m, "Activation")
      .value("none", Activation::kNone)
      .value("relu", Activation::kRelu)
      .value("gelu", Activation::kGelu)
      .value("gelu_tanh", Activation::kGeluTanh)
      .value("silu", Activation::kSilu);

  nb::class_<Runtime>(m, "Runtime")
      .def("__init__",
           [](Runtime* self, const std::string& isa, int threads, Precision precision) {
             const auto all = supported_kernels();
             auto found =
                 std::find_if(all.begin(), all.end(), [&](auto* k) { return isa == k->isa; });
             require(found != all.end(), "this CPU lacks that instruction set");
             require(threads >= 1, "a runtime needs a thread");
             new (self) Runtime(**found, threads, precision);
           })
      .def_prop_ro("isa", [](const Runtime& self) { return self.kernels.isa; })
      .def_ro("precision", &Runtime::precision)
      .def("prefetch", [](Runtime& self, Prefetch how) { self.prefetch = how; })
      .def("adapt", adapt)
      .def("spin", [](Runtime& self, int rounds) {
        return exclusively(self, [&] {
          std::atomic<int64_t> total = 0;
          const auto spin = self.precision == Precision::kInt8 ? self.kernels.spin_integers
                                                               : self.kernels.spin_floats;
          self.pool.run(64 * self.pool.threads(), [&](int, int) { total += spin(rounds); });
          return total.load();
        });
      });

  nb::class_<Matrix>(m, "Matrix")
      .def(
          "__init__",
          [](Matrix* self, Runtime& runtime, Grid weight, Vector bias) {
            const Weights weights = weights_of(weight, bias);
            exclusively(runtime, [&] {
              new (self) Matrix(runtime, weights, usual_format(runtime, weights));
            });
          },
          "runtime"_a, "weight"_a, "bias"_a.none(), nb::keep_alive<1, 2>())
      .def_prop_ro("bits", [](const Matrix& self) { return self.kernels.bits; });

  nb::class_<Table>(m, "Table")
      .def(
          "__init__",
          [](Table* self, Runtime& runtime, Grid values) {
            exclusively(runtime, [&] {
              new (self)
                  Table(runtime, values.data(), extent(values.shape(0)), extent(values.shape(1)));
            });
          },
          nb::keep_alive<1, 2>());

  nb::class_<Cache>(m, "Cache")
      .def(nb::init<const Runtime&, int, int, int, size_t>(), nb::keep_alive<1, 2>())
      .def_ro("slots", &Cache::slots);

  nb::class_<Adapter>(m, "Adapter").def_ro("number", &Adapter::number);

  nb::class_<Rotation>(m, "Rotation")
      .def("__init__", [](Rotation* self, Array<const float, 1> rates) {
        new (self) Rotation(values_of(rates));
      });

  nb::class_<Heads>(m, "Heads")
      .def("__init__", make_heads, "layer"_a, "count"_a, "d_k"_a, "scale"_a, "bias"_a.none(),
           "group"_a, "cap"_a, "window"_a.none(), "merged"_a);

  using Spans = OwnedBatch::Spans;
  using Captures = const OwnedBatch::Captures&;
  using Masked = OwnedBatch::Masked;
  nb::class_<OwnedBatch>(m, "Batch")
      .def(nb::init<IdArray, IdArray, OwnedBatch::Numbers, Spans, Captures, Masked, Spans, Captures,
                    Masked>());

  nb::class_<Scratch<float>>(m, "Registers").def(nb::init<>());

  nb::class_<Program>(m, "Program")
      .def(nb::init<Runtime&, int>(), nb::keep_alive<1, 2>())
      .def("embed", &Program::embed, "tokens"_a, "scale"_a, "positions"_a.none(), "fixed_token"_a,
           "fixed_row"_a.none())
      .def(
          "norm",
          [](Program& self, Value x, Vector weight, Vector bias, float epsilon) {
            return self.norm(x, floats_of(weight), floats_of(bias), epsilon);
          },
          "x"_a, "weight"_a, "bias"_a.none(), "epsilon"_a)
      .def("add", &Program::add)
      .def("norm_heads",
           [](Program& self, Value x, Grid weights, float epsilon) {
             return self.norm_heads(x, values_of(weights), extent(weights.shape(1)), epsilon);
           })
      .def("rotate", &Program::rotate)
      .def(
          "linear",
          [](Program& self, Value x, std::shared_ptr<Matrix> matrix, int first_site, int sites,
             Activation activation, std::optional<Value> times, std::optional<Value> plus) {
            return self.linear(x, matrix, {first_site, sites}, activation, times, plus);
          },
          "x"_a, "matrix"_a, "first_site"_a, "sites"_a, "activation"_a, "times"_a.none(),
          "plus"_a.none())
      .def("encoder_attention", &Program::encoder_attention)
      .def("decoder_attention", &Program::decoder_attention)
      .def("cross_attention", &Program::cross_attention)
      .def("write_kv", &Program::write_kv)
      .def("run", run, "batch"_a, "x"_a = nb::none())
      .def("update", update, "batch"_a, "x"_a.noconvert(), "registers"_a.none(), "part"_a,
           "parts"_a)
      .def_prop_ro("can_pause", &Program::can_pause);

  nb::class_<Output>(m, "Output")
      .def(
          "__init__",
          [](Output* self, Runtime& runtime, Grid weight, Vector bias, std::shared_ptr<Table> exact,
             float cap) {
            const Weights weights = weights_of(weight, bias);
            exclusively(runtime, [&] { new (self) Output(runtime, weights, exact, cap); });
          },
          "runtime"_a, "weight"_a, "bias"_a.none(), "exact"_a.none(), "cap"_a,
          nb::keep_alive<1, 2>())
      .def("decode", decode);
}

}  // namespace heedful
