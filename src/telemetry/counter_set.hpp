#pragma once

#include <collectives/telemetry.hpp>

#include <mutex>

#include "control/state/group_view.hpp"
#include "telemetry/activity.hpp"
#include "telemetry/stopwatch.hpp"

namespace collectives::telemetry {

/// One thread at a time adds to it, with a plain store, and any may read it. It orders nothing.
class Count {
 public:
  [[gnu::always_inline]] void add(std::uint64_t amount) {
    value_.store(get() + amount, std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_{0};
};

/// The counts of one lane in one epoch.
struct LaneCounts {
  struct Row {
    Count calls;
    Count bytes_sent;
    Count time_ns;
    Count waiting_ns;
  };

  explicit LaneCounts(control::SharedView of)
      : view(std::move(of)), bytes_to(view->members.size()) {}

  Row& operator[](Activity activity) { return rows[static_cast<int>(activity)]; }

  const control::SharedView view;
  std::array<Row, kActivityCount> rows;
  std::vector<Count> bytes_to;  ///< By rank.
};

/// The counters of one communicator, through all its epochs. Safe from any thread.
class CounterSet {
 public:
  /// They are added to the total once their holder has dropped them.
  std::shared_ptr<LaneCounts> open_counts(control::SharedView view);

  [[nodiscard]] Counters read() const;

 private:
  mutable std::mutex mutex_;
  Counters closed_;
  std::vector<std::shared_ptr<LaneCounts>> lane_counts_;
};

void add_to(Counters& total, const Counters& part);

}  // namespace collectives::telemetry
