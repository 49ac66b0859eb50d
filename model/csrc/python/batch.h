// Python's batches, queries and candidates, to and from ours.
#pragma once

#include <cstring>

#include "module.h"

namespace heedful {

using IdArray = Array<const int32_t, 1>;

// A checked copy of a Python Batch, which keeps its captures' arrays alive.
struct OwnedBatch : Batch {
  using Spans = nb::ndarray<const int64_t, nb::shape<-1, 3>, nb::c_contig, nb::device::cpu>;
  using Captures =
      std::unordered_map<size_t, std::tuple<Array<const int32_t, 2>, float, nb::handle>>;
  using Masked = std::unordered_map<size_t, HeadList>;
  using Numbers = Array<const int64_t, 1>;

  OwnedBatch(IdArray ids, IdArray table, Numbers row_adapters, Spans own,
             const Captures& own_captures, Masked own_masked, Spans sources,
             const Captures& source_captures, Masked source_masked) {
    const int total = extent(ids.size());
    require(total > 0, "the batch is empty");
    require(row_adapters.size() == ids.size(), "the adapters do not match the rows");
    reserve(total, table.size());
    for (size_t run = 0; run < own.shape(0); ++run) {
      const int count = rows_of(own, run, total - rows());
      const Ids keys = keys_of(own, run, table);
      require(count <= std::ssize(keys), "a run has more rows than keys");
      add({ids.data() + rows(), size_t(count)}, keys, capture_of(own, run, own_captures),
          own_masked[run], row_adapters(rows()));
    }
    for (size_t run = 0; run < sources.shape(0); ++run) {
      const int count = rows_of(sources, run, total - rows_with_sources());
      const Ids keys = keys_of(sources, run, table);
      add_source(count, keys, capture_of(sources, run, source_captures), source_masked[run]);
    }
    require(rows() == total && (source_runs.empty() || rows_with_sources() == total),
            "the runs do not cover the rows");
  }

  static int rows_of(const Spans& spans, size_t run, int left) {
    require(spans(run, 0) > 0 && spans(run, 0) <= left, "the runs do not cover the rows");
    return int(spans(run, 0));
  }

  static Ids keys_of(const Spans& spans, size_t run, const IdArray& table) {
    const int64_t first = spans(run, 1), count = spans(run, 2);
    require(first >= 0 && count > 0 && count <= int64_t(table.size()) - first,
            "a run's keys are outside the slots");
    return {table.data() + first, size_t(extent(count))};
  }

  AttentionCapture capture_of(const Spans& spans, size_t run, const Captures& captures) {
    if (!captures.contains(run)) return {};
    const auto& [plane_of, share, array] = captures.at(run);
    Array<float, 3> out;  // not converted: weights written to a copy would be lost
    require(nb::try_cast(array, out, false) && int64_t(out.shape(1)) == spans(run, 0) &&
                int64_t(out.shape(2)) == spans(run, 2),
            "a capture's array does not match its run");
    arrays.push_back(out);
    return {layout_of(plane_of, share, extent(out.shape(0))), out.data()};
  }

  std::vector<Array<float, 3>> arrays;
};

inline std::vector<Query> queries_of(nb::bytes records) {
  require(records.size() % sizeof(Query) == 0, "the queries are not whole records");
  std::vector<Query> queries(records.size() / sizeof(Query));
  if (!queries.empty()) std::memcpy(queries.data(), records.data(), records.size());
  return queries;
}

inline nb::tuple to_python(Candidates found) {
  const size_t queries = found.tokens.size() / found.ranks;
  auto table = [&](auto& values) { return to_numpy(std::move(values), queries, found.ranks); };
  return nb::make_tuple(table(found.tokens), table(found.scores), table(found.logprobs));
}

}  // namespace heedful
