// The searches that run on one back end. heedful_model/decoding/searches.py is the specification.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "search.h"

namespace heedful {

using Numbers = std::vector<int64_t>;

// The searches that need Python after a pass.
struct News {
  Numbers begun, at_limit, over;

  bool empty() const { return begun.empty() && at_limit.empty() && over.empty(); }
};

// The passes of one `run`.
struct Record {
  std::vector<int> rows;
  std::vector<double> seconds;
  int drafted = 0, accepted = 0;  // rows
};

class Searches {
 public:
  Searches(int slots, int max_rows, int vocab_size, std::vector<int32_t> end_tokens, bool overlaps);

  const std::shared_ptr<Commons>& commons() const { return commons_; }
  int free_slots() const { return commons_->pool.free(); }
  int free_rows() const { return max_rows_ - taken_rows_; }
  int ready_rows() const;

  void start(std::shared_ptr<Search>, int64_t number);
  void release(Search&);

  // A step for each search that is ready and not `resting`, and up to so many tokens of backlogs.
  // Drafts are weighed against `pass_rows`, the fixed cost of a pass in rows. At 0 there are none.
  Pass launch(Numbers resting, const std::vector<std::pair<int64_t, int>>& backlogs,
              double pass_rows);
  // Returns how many of the drafted rows were accepted.
  int collect(const Pass&, const Candidates&, News&);

  // Takes steps, with drafts, until there is news, the slots run short, or `is_wanted` says that
  // Python is. It takes at least one if it can.
  Record run(double pass_rows, const std::function<Candidates(const Pass&)>& decode,
             const std::function<bool(double seconds)>& is_wanted, News&);

 private:
  std::vector<int> choose_drafts(const std::vector<Search*>& stepping, double pass_rows) const;
  Search* find(int64_t number) const;

  const std::shared_ptr<Commons> commons_;
  const int max_rows_;
  int taken_rows_ = 0;
  std::map<int64_t, std::shared_ptr<Search>> running_;  // by number, so the oldest first
};

}  // namespace heedful
