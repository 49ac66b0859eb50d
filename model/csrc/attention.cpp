#include "attention.h"

#include <climits>
#include <utility>

namespace heedful {
namespace {

constexpr int kTaskScores = 512;   // a task takes several heads if they have few keys
constexpr int kTaskQueries = 128;  // of the encoder: enough to repay its copy of K and V

struct Task {
  const Run* run;
  int row, rows;  // within the run
  int head, heads;
};

void check_captures(const Heads& heads, std::span<const Run> runs) {
  for (const Run& run : runs) {
    const auto& [layout, captured] = run.capture;
    require(!captured || (heads.layer < layout.layers && heads.count == layout.heads),
            "a capture does not match the network");
  }
}

// Cuts runs into tasks of up to `rows` rows, and of as many heads as have `task_scores` scores, in
// multiples of `unit`.
std::vector<Task> split(const Heads& heads, std::span<const Run> runs, int rows, int unit,
                        int64_t task_scores) {
  check_captures(heads, runs);
  std::vector<Task> tasks;
  for (const Run& run : runs) {
    // Heads that are averaged add to the same plane, so one task must take them, in order.
    const bool averaged = run.capture.out && run.capture.layout.share != 1;
    const int64_t fitting = task_scores / (std::min(rows, run.rows) * run.keys);
    const int most =
        averaged ? heads.count : round_up(int(std::clamp<int64_t>(fitting, 1, heads.count)), unit);
    for (int head = 0; head < heads.count; head += most) {
      for (int row = 0; row < run.rows; row += rows) {
        tasks.push_back(
            {&run, row, std::min(rows, run.rows - row), head, std::min(most, heads.count - head)});
      }
    }
  }
  return tasks;
}

const Run& run_of(std::span<const Run> runs, int row) {
  return std::ranges::upper_bound(runs, row, {}, &Run::first_row)[-1];
}

int most_keys(std::span<const Run> runs) {
  int keys = 0;
  for (const Run& run : runs) keys = std::max(keys, run.keys);
  return keys;
}

// Where the run's capture wants this head's weights for this row, or null.
float* observed(const Run& run, const Heads& heads, int head, int row) {
  if (!run.capture.out) return nullptr;
  const int plane = run.capture.layout.plane_of[heads.layer * heads.count + head];
  return plane < 0 ? nullptr : run.capture.out + (size_t(plane) * run.rows + row) * run.keys;
}

int slots_in(size_t bytes, int layers, int heads, int d_k, size_t key_bytes) {
  require(layers > 0 && heads > 0 && d_k > 0, "a cache has no layers, heads or width");
  return int(std::min<size_t>(INT_MAX, bytes / (2 * key_bytes * layers * heads)));
}

}  // namespace

PositionBias Heads::bias_of(int head) const {
  if (bias.empty()) return {};
  const int length = int(bias.size()) / count;
  return {bias.data() + head * length + length / 2, length / 2};
}

Cache::Cache(const Runtime& runtime, int layers, int heads, int d_k, size_t bytes)
    : runtime(runtime),
      layers(layers),
      heads(heads),
      d_k(d_k),
      width(round_up(d_k, kMaxLanes)),
      key_bytes(size_t(width) * runtime.storage.bytes),
      slots(slots_in(bytes, layers, heads, d_k, key_bytes)),
      page_bytes_(size_t(layers) * heads * Plane::kPageSlots * 2 * key_bytes),
      data_(map_pages((slots / Plane::kPageSlots + 1) * page_bytes_)) {}

Plane Cache::plane(int layer, int index) const {
  const size_t slot_bytes = 2 * heads * key_bytes;
  return {data_.get() + layer * Plane::kPageSlots * slot_bytes + index * key_bytes, page_bytes_,
          slot_bytes};
}

void write_kv(Runtime& runtime, const Heads& heads, Cache& cache, const Batch& batch,
              const float* kv, int stride) {
  runtime.for_rows(batch.rows(), 2 * heads.kv_width(), [&](size_t row) {
    std::byte* entry = cache.keys(heads.layer, 0).entry(batch.own_slots[row]);
    for (int i = 0; i < 2 * heads.kv_count(); ++i) {
      runtime.storage.store(kv + row * stride + i * heads.d_k, heads.d_k,
                            entry + i * cache.key_bytes);
    }
  });
}

void attend_cached(Runtime& runtime, const Heads& heads, const Cache& cache, const Batch& batch,
                   std::span<const Run> runs, bool causal, const float* q, int stride, float* out) {
  // A slot's heads are read fastest together, so they are parted only to give each thread its
  // share. Merged ones fill two captures, and stay whole.
  int64_t scores = 0;
  for (const Run& run : runs) scores += int64_t(heads.count) * run.rows * run.keys;
  const int64_t share =
      heads.merged ? INT64_MAX : std::max<int64_t>(kTaskScores, scores / runtime.pool.threads());
  // The queries of a group go to the kernel as its rows do, and so read their keys once.
  const int group = heads.group, most_members = std::min(group, CachedAttention::kMaxRows);
  const int most_rows = causal ? 1 : CachedAttention::kMaxRows / most_members;
  const std::vector<Task> tasks = split(heads, runs, most_rows, group, share);
  if (heads.merged) check_captures(heads, batch.source_runs);
  const int d_k = heads.d_k, width = cache.width;
  const int added_keys = heads.merged ? most_keys(batch.source_runs) : 0;
  const size_t listed = heads.merged ? round_up(most_keys(runs) + added_keys, kMaxLanes) : 0;
  size_t floats = 0;
  for (const Task& task : tasks) {
    const size_t each = 2 * width + round_up(task.run->keys + added_keys, kMaxLanes);
    floats = std::max(floats, listed + task.heads * task.rows * each);
  }

  runtime.for_tasks(int(tasks.size()), floats, [&](int index, float* scratch) {
    const Task &task = tasks[index], &next = tasks[std::min<size_t>(index + 1, tasks.size() - 1)];
    const Run& run = *task.run;
    const int first = run.first_row + task.row, kv_head = task.head / group;
    const int skipped = causal ? heads.window.first(batch.positions[first]) : 0;
    const int own_keys = (causal ? batch.positions[first] + 1 : run.keys) - skipped;
    const Run* source = heads.merged ? &run_of(batch.source_runs, first) : nullptr;
    const int keys = own_keys + (source ? source->keys : 0);
    const int32_t* slots = batch.slots.data() + run.first_key + skipped;
    if (source) {
      auto* both = reinterpret_cast<int32_t*>(scratch);
      std::copy_n(&batch.slots[source->first_key], source->keys,
                  std::copy_n(slots, own_keys, both));
      slots = both;
    }

    for (int member = 0; member < group; member += most_members) {
      const int members = std::min(most_members, group - member);
      const int count = task.heads / group * task.rows * members;
      float *queries = scratch + listed, *mixed = queries + count * width;
      float* weights = mixed + count * width;
      auto for_queries = [&](auto f) {
        for (int head = task.head + member, n = 0; n < count; head += group) {
          for (int r = 0; r < task.rows; ++r) {
            for (int m = 0; m < members; ++m) f(size_t(n++), head + m, size_t(first + r));
          }
        }
      };

      if (d_k < width) std::fill_n(queries, count * width, 0.0f);
      for_queries([&](size_t n, int head, size_t row) {
        const float* query = q + row * stride + head * d_k;
        for (int i = 0; i < d_k; ++i) queries[n * width + i] = query[i] * heads.scale;
      });
      runtime.storage.attend({.heads = task.heads / group,
                              .rows = task.rows * members,
                              .keys = keys,
                              .width = width,
                              .queries = queries,
                              .k = cache.keys(heads.layer, kv_head),
                              .v = cache.values(heads.layer, kv_head),
                              .slots = slots,
                              .cap = heads.cap,
                              .bias = causal ? heads.bias_of(task.head) : PositionBias{},
                              .weights = weights,
                              .out = mixed,
                              .next_k = cache.keys(heads.layer, next.head / group),
                              .next_slots = batch.slots.data() + next.run->first_key,
                              .next_keys = next.run->keys});
      for_queries([&](size_t n, int head, size_t row) {
        std::copy_n(mixed + n * width, d_k, out + row * heads.width() + head * d_k);
        auto observe = [&](const Run& seen, int first_key, const float* found, int length) {
          float* map = observed(seen, heads, head, int(row) - seen.first_row);
          for (int key = 0; map && key < length; ++key)
            map[first_key + key] += seen.capture.layout.share * found[key];
        };
        const float* found = weights + n * round_up(keys, kMaxLanes);
        observe(run, skipped, found, own_keys);
        if (source) observe(*source, 0, found + own_keys, source->keys);
      });
    }
  });
}

void mask_heads(const Heads& heads, std::span<const Run> runs, float* out) {
  for (const Run& run : runs) {
    for (const auto& [layer, head] : run.masked_heads) {
      if (layer != heads.layer) continue;
      require(head >= 0 && head < heads.count, "a masked head is not in the network");
      for (size_t row = run.first_row; row < size_t(run.first_row + run.rows); ++row)
        std::fill_n(out + row * heads.width() + head * heads.d_k, heads.d_k, 0.0f);
    }
  }
}

void attend_packed(Runtime& runtime, const Heads& heads, const Batch& batch, Part part,
                   const float* qkv, float* out) {
  for (const Run& run : batch.runs) require(run.rows == run.keys, "an encoder run is not whole");
  const std::vector<Task> tasks = split(heads, batch.runs, kTaskQueries, 1, kTaskScores);
  const int d_k = heads.d_k, tile = runtime.kernels.query_tile;
  const size_t stride = heads.qkv_width(), longest = most_keys(batch.runs);
  const size_t floats = (2 * d_k + 1 + longest) * tile + (2 * d_k + 1) * longest + kTaskQueries;
  const size_t first = tasks.size() * part.index / part.count;
  const size_t end = tasks.size() * (part.index + 1) / part.count;

  runtime.for_tasks(int(end - first), floats, [&](int index, float* scratch) {
    const Task& task = tasks[first + index];
    const Run& run = *task.run;
    const int keys = run.keys;
    const Window& window = heads.window;
    auto take = [&](size_t count) { return std::exchange(scratch, scratch + count); };
    float *queries = take(d_k * tile), *mixed = take(d_k * tile), *norms = take(tile);
    float *weights = take(keys * tile), *k = take(keys * d_k), *v = take(keys * d_k);
    float* biases = take(keys + kTaskQueries) + keys;  // indexed by (query in the task) - key

    for (int head = task.head; head < task.head + task.heads; ++head) {
      // In place, a head's rows are a multiple of 2 KiB apart, and would fight for cache sets.
      const float* sequence = qkv + run.first_row * stride;
      const float* kv = sequence + heads.width() + head / heads.group * d_k;
      const int last_row = task.row + task.rows - 1;
      for (int key = window.first(task.row); key < window.end(last_row, keys); ++key) {
        std::copy_n(kv + key * stride, d_k, k + key * d_k);
        std::copy_n(kv + key * stride + heads.kv_width(), d_k, v + key * d_k);
      }
      const PositionBias bias = heads.bias_of(head);
      const bool is_biased = bias.centre || std::min(window.before, window.after) < keys - 1;
      for (int i = -keys; is_biased && i < round_up(task.rows, tile); ++i) {
        const int offset = -i - task.row;
        biases[i] = bias.centre ? bias.centre[std::clamp(offset, -bias.reach, bias.reach)] : 0;
        if (offset < -window.before || offset > window.after) biases[i] = -INFINITY;
      }

      for (int done = 0; done < task.rows; done += tile) {
        const int row = task.row + done, rows = std::min(tile, task.rows - done);
        if (rows < tile) std::fill_n(queries, d_k * tile, 0.0f);
        for (int r = 0; r < rows; ++r) {
          const float* query = sequence + (row + r) * stride + head * d_k;
          for (int i = 0; i < d_k; ++i) queries[i * tile + r] = query[i] * heads.scale;
        }
        const int from = window.first(row), seen = window.end(row + rows - 1, keys) - from;
        runtime.kernels.attend_tile({seen, d_k, queries, k + from * d_k, v + from * d_k, heads.cap,
                                     is_biased ? biases + done - from : nullptr, weights, norms,
                                     mixed});
        for (int r = 0; r < rows; ++r) {
          float* joined = out + size_t(run.first_row + row + r) * heads.width() + head * d_k;
          for (int i = 0; i < d_k; ++i) joined[i] = mixed[i * tile + r];
          if (float* map = observed(run, heads, head, row + r)) {
            const float factor = run.capture.layout.share * norms[r];
            for (int key = window.first(row + r), end = window.end(row + r, keys); key < end; ++key)
              map[key] += factor * weights[(key - from) * tile + r];
          }
        }
      }
    }
  });
}

}  // namespace heedful
