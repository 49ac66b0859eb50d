// The native search, with the interface of heedful_model/decoding/search.py and searches.py.
#include <atomic>
#include <cstring>

#include "../output.h"
#include "../search/searches.h"
#include "module.h"

namespace heedful {
namespace {

// Reads a NamedTuple's fields, which must be these types in this order.
template <typename... Fields>
std::tuple<Fields...> fields_of(nb::handle values) {
  return nb::cast<std::tuple<Fields...>>(values);
}

Rules rules_of(nb::handle rules) {
  using Token = std::optional<int32_t>;
  return std::apply(
      [](auto&&... fields) { return Rules{std::move(fields)...}; },
      fields_of<int, int, Token, Token, std::vector<std::vector<int32_t>>, size_t, double, bool>(
          rules));
}

Decoding decoding_of(nb::handle decoding) {
  using enum Decoding::Stopping;
  using Draws = std::optional<std::tuple<double, int, double, nb::handle>>;
  auto [prompt, rules, beams, results, penalty, stopping, draws, cuts, alternatives, is_masked] =
      fields_of<std::vector<int32_t>, nb::handle, int, int, double, nb::handle, Draws,
                std::vector<int>, int, bool>(decoding);
  const auto early_stopping = nb::isinstance<nb::str>(stopping) ? kWhenImpossible
                              : nb::cast<bool>(stopping)        ? kWhenFull
                                                                : kWhenUnlikely;
  std::optional<Sampling> sampling;
  if (draws) sampling = {std::get<0>(*draws), std::get<1>(*draws), std::get<2>(*draws)};
  return {std::move(prompt), rules_of(rules), beams,           results,      penalty,
          early_stopping,    sampling,        std::move(cuts), alternatives, is_masked};
}

using LayoutFields = std::optional<std::tuple<Array<const int32_t, 2>, float, int>>;

Search* create(const Searches& searches, std::vector<int32_t> source, nb::handle decoding,
               std::optional<Array<const double, 1>> uniforms, LayoutFields own, LayoutFields cross,
               HeadList own_masked, HeadList cross_masked, int64_t adapter) {
  auto layout = [](const LayoutFields& fields) {
    return fields ? std::optional(std::apply(layout_of, *fields)) : std::nullopt;
  };
  return new Search(searches.commons(), std::move(source), decoding_of(decoding),
                    uniforms ? values_of(*uniforms) : std::vector<double>(), layout(own),
                    layout(cross), std::move(own_masked), std::move(cross_masked), adapter);
}

void set_masks(Search& search, const std::vector<nb::bytes>& masks) {
  std::vector<std::vector<int32_t>> words;
  for (const nb::bytes& mask : masks) {
    require(mask.size() > 0 && mask.size() % sizeof(int32_t) == 0, "a mask is misshapen");
    std::memcpy(words.emplace_back(mask.size() / sizeof(int32_t)).data(), mask.data(), mask.size());
  }
  search.set_masks(std::move(words));
}

std::vector<std::vector<int32_t>> live_tokens(const Search& search) {
  std::vector<std::vector<int32_t>> all;
  for (const Hypothesis& hypothesis : search.live()) all.push_back(hypothesis.tokens);
  return all;
}

nb::object joined(const Map& map, const std::optional<CaptureLayout>& layout, size_t keys) {
  if (!layout || !map.queries()) return nb::none();
  return nb::cast(to_numpy(map.joined(layout->planes, keys), layout->planes, map.queries(), keys));
}

nb::list results(const Search& search) {
  nb::list all;
  for (const Hypothesis& one : search.results()) {
    all.append(nb::make_tuple(one.tokens, one.logprobs, one.alternatives, one.score,
                              joined(one.own_map, search.own_layout, one.own_map.queries()),
                              joined(one.source_map, search.cross_layout, search.source.size())));
  }
  return all;
}

std::vector<int> lengths_of(const std::vector<Hypothesis>& hypotheses) {
  std::vector<int> lengths;
  for (const Hypothesis& hypothesis : hypotheses) lengths.push_back(int(hypothesis.tokens.size()));
  return lengths;
}

// An array over memory that `owner` keeps alive.
template <typename T, typename... Shape>
nb::object view(nb::handle owner, T* values, Shape... shape) {
  return nb::ndarray<nb::numpy, T>(values, {size_t(shape)...}, owner).cast();
}

nb::object backends_batch(const char* name) {
  return nb::module_::import_("heedful_model.backends.batch").attr(name);
}

nb::object runs_for_python(nb::handle pass, std::vector<Run>& runs) {
  std::vector<int64_t> spans;
  spans.reserve(3 * runs.size());
  nb::dict captures, masked_heads;
  nb::object capture_type;
  for (size_t index = 0; Run& run : runs) {
    spans.insert(spans.end(), {run.rows, run.first_key, run.keys});
    if (auto& [layout, out] = run.capture; out) {
      if (!capture_type) capture_type = backends_batch("AttentionCapture");
      captures[nb::int_(index)] =
          capture_type(view(pass, layout.plane_of.data(), layout.layers, layout.heads),
                       layout.share, view(pass, out, layout.planes, run.rows, run.keys));
    }
    if (!run.masked_heads.empty()) masked_heads[nb::int_(index)] = run.masked_heads;
    ++index;
  }
  return backends_batch("Runs")(to_numpy(std::move(spans), runs.size(), 3), captures, masked_heads);
}

nb::object batch_for_python(nb::handle_t<Pass> pass) {
  Batch& batch = nb::cast<Pass&>(pass).batch;
  return backends_batch("Batch")(view(pass, batch.tokens.data(), batch.tokens.size()),
                                 view(pass, batch.slots.data(), batch.slots.size()),
                                 view(pass, batch.adapters.data(), batch.adapters.size()),
                                 runs_for_python(pass, batch.runs),
                                 runs_for_python(pass, batch.source_runs));
}

nb::object queries_for_python(nb::handle_t<Pass> self) {
  Pass& pass = nb::cast<Pass&>(self);
  auto* bytes = reinterpret_cast<uint8_t*>(pass.queries.data());
  const nb::object records = view(self, bytes, pass.queries.size() * sizeof(Query));
  return backends_batch("Queries")(records.attr("view")(backends_batch("QUERY")),
                                   view(self, pass.edits.data(), pass.edits.size()));
}

// The searches that some steps or chunks are of. One search's chunks lie together.
Numbers numbers_of(const auto& parts) {
  Numbers numbers;
  for (const auto& part : parts) {
    if (numbers.empty() || numbers.back() != part.number) numbers.push_back(part.number);
  }
  return numbers;
}

auto news_for_python(const News& news) { return std::tuple(news.begun, news.at_limit, news.over); }

using Found = std::tuple<Array<const int32_t, 2>, Array<const float, 2>, Array<const float, 2>>;

auto collect(Searches& searches, const Pass& pass, const Found& found) {
  const auto& [tokens, scores, logprobs] = found;
  require(tokens.size() == scores.size() && tokens.size() == logprobs.size(),
          "the candidates differ in shape");
  Candidates copy(0, extent(tokens.shape(1)));
  copy.tokens = values_of(tokens);
  copy.scores = values_of(scores);
  copy.logprobs = values_of(logprobs);
  News news;
  searches.collect(pass, copy, news);
  return news_for_python(news);
}

auto run(Searches& searches, const Output& output, Program& decoder, double pass_rows,
         double seconds, Array<uint8_t, 1> interrupt) {
  require(interrupt.size() == 1, "the interrupt is not one byte");
  auto decode = [&](const Pass& pass) {
    return output.decode(decoder, pass.batch, pass.queries, pass.edits);
  };
  auto is_wanted = [&](double elapsed) {
    return elapsed >= seconds || __atomic_load_n(interrupt.data(), __ATOMIC_RELAXED);
  };
  News news;
  const Record record = exclusively(
      decoder.runtime, [&] { return searches.run(pass_rows, decode, is_wanted, news); });
  return std::tuple(news_for_python(news),
                    std::tuple(record.rows, record.seconds, record.drafted, record.accepted));
}

}  // namespace

void bind_search(nb::module_& m) {
  nb::class_<Search>(m, "Search")
      .def_rw("is_encoded", &Search::is_encoded)
      .def_rw("captures", &Search::captures)
      .def_rw("allowed_length", &Search::allowed_length)
      .def_prop_ro("length", &Search::length)
      .def_prop_ro("width", &Search::width)
      .def_prop_ro("is_broken", &Search::is_broken)
      .def_prop_ro("source_slots",
                   [](const Search& self) {
                     return std::vector(self.source_slots().begin(), self.source_slots().end());
                   })
      .def_prop_ro("needs_masks", &Search::needs_masks)
      .def("live_tokens", live_tokens)
      .def("set_masks", set_masks)
      .def("retract", &Search::retract)
      .def("slots_to_start", &Search::slots_to_start)
      .def("backlog", &Search::backlog)
      .def("certain", &Search::certain)
      .def("lengths",
           [](const Search& self) {
             return std::pair(lengths_of(self.finished()), lengths_of(self.live()));
           })
      .def("results", results);

  nb::class_<Pass>(m, "Pass")
      .def_prop_ro("rows", [](const Pass& self) { return self.batch.rows(); })
      .def_prop_ro("stepping", [](const Pass& self) { return numbers_of(self.steps); })
      .def_prop_ro("feeding", [](const Pass& self) { return numbers_of(self.chunks); })
      .def("batch", batch_for_python)
      .def("queries", queries_for_python);

  nb::class_<Searches>(m, "Searches")
      .def(nb::init<int, int, int, std::vector<int32_t>, bool>())
      .def_prop_ro("free_slots", &Searches::free_slots)
      .def_prop_ro("free_rows", &Searches::free_rows)
      .def("ready_rows", &Searches::ready_rows)
      .def("create", create, "source"_a, "decoding"_a, "uniforms"_a.none(), "own"_a.none(),
           "cross"_a.none(), "own_masked"_a = HeadList(), "cross_masked"_a = HeadList(),
           "adapter"_a = 0)
      .def("start", &Searches::start)
      .def("release", &Searches::release)
      .def("launch", &Searches::launch, "resting"_a, "backlogs"_a, "pass_rows"_a = 0.0)
      .def("collect", collect)
      .def("run", run, "output"_a, "decoder"_a, "pass_rows"_a, "seconds"_a,
           "interrupt"_a.noconvert());
}

}  // namespace heedful
