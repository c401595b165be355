#pragma once

#include "engine/known_calls.hpp"
#include "engine/plan_cache.hpp"
#include "telemetry/meter.hpp"

namespace collectives::engine {

/// All that executors need and that depends on who is in the group: its view, channels and plans.
/// The next epoch replaces it. Once it is destroyed, no channel touches a call's buffers.
class EpochContext {
 public:
  EpochContext(const control::SharedView& view, Network& network, control::CallLog& log,
               telemetry::Meter& meter);

  [[nodiscard]] const control::SharedView& view() const { return view_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Links& links() const { return *links_; }
  [[nodiscard]] PlanCache& plans() { return plans_; }
  [[nodiscard]] KnownCalls& known_calls() { return known_calls_; }
  [[nodiscard]] const schedule::MachineModel& machine() const { return plans_.machine(); }

  /// Enters a collective of the call with that number in the log. Returns the hash that stamps its
  /// messages. `algorithm_hash` is that of the algorithm's name.
  [[gnu::always_inline]] std::uint64_t log(const Signature& signature, std::uint64_t number,
                                           const algorithms::Algorithm& algorithm,
                                           std::uint64_t algorithm_hash) {
    return log_.start(control::CallLog::prepare(signature, algorithm.name, algorithm_hash), number);
  }

  /// Of the last collective in the log.
  [[nodiscard]] std::uint64_t hash() const { return log_.hash(); }

  /// For a collective that has run to its end.
  [[gnu::always_inline]] void count(const Signature& signature,
                                    const telemetry::SharedFootprint& footprint) {
    meter_.count_run(view_, telemetry::activity_of(signature), footprint);
  }

 private:
  control::SharedView view_;
  int size_;
  control::CallLog& log_;
  telemetry::Meter& meter_;
  std::unique_ptr<Links> links_;
  PlanCache plans_;
  KnownCalls known_calls_;
};

}  // namespace collectives::engine
