#include "telemetry/journal.hpp"

#include "telemetry/quoting.hpp"

namespace collectives::telemetry {
namespace {

// A program may name a new group in every step, and each name is a series that Prometheus keeps.
constexpr std::size_t kMostNames = 256;

template <typename... Kinds>
bool is_one_of(const control::Event& event) {
  return (std::holds_alternative<Kinds>(event) || ...);
}

bool is_loss(const control::Event& event) {
  const auto* removal = std::get_if<control::event::Removed>(&event);
  return removal != nullptr && removal->failed;
}

}  // namespace

Journal::Journal(bool traces, bool keeps_metrics)
    : keeps_metrics_(keeps_metrics), trace_(traces ? std::make_unique<TraceQueue>() : nullptr) {}

void Journal::set_identity(Identity identity) {
  const auto shared = std::make_shared<const Identity>(std::move(identity));
  if (trace_) trace_->push(shared);
  const std::lock_guard lock(mutex_);
  closed_.identity = shared;
}

bool Journal::job_replaces_ranks() const {
  const std::lock_guard lock(mutex_);
  return closed_.identity && closed_.identity->rank;
}

std::shared_ptr<CounterSet> Journal::open_counter_set(std::string_view communicator) {
  auto counter_set = std::make_shared<CounterSet>();
  if (!keeps_metrics_) return counter_set;
  const std::lock_guard lock(mutex_);
  std::erase_if(counter_sets_, [this](const auto& entry) {
    if (entry.second.use_count() != 1) return false;
    add_to(closed_.counters[entry.first], entry.second->read());
    return true;
  });
  std::string label = prometheus_label(communicator);
  if (closed_.counters.size() >= kMostNames && !closed_.counters.contains(label)) {
    label = prometheus_label("(others)");
  }
  closed_.counters.try_emplace(label);
  counter_sets_.emplace_back(std::move(label), counter_set);
  return counter_set;
}

void Journal::on_event(const control::Event& event) {
  const Instant now = Clock::now();
  if (trace_) trace_->push(EventEntry{now, event});
  if (is_loss(event) || is_one_of<control::event::Suspected, control::event::Out>(event)) {
    goodput_.note_failure(now, /*aftermath=*/false);
  } else if (is_one_of<control::event::Resumed, control::event::CallLost>(event)) {
    goodput_.note_failure(now, /*aftermath=*/true);
  }
  count(event);
}

void Journal::count(const control::Event& event) {
  if (is_one_of<control::event::Drained>(event)) is_drained_.store(true);
  const std::lock_guard lock(mutex_);
  if (is_loss(event)) ++closed_.members_lost;
  if (is_one_of<control::event::Replaced>(event)) ++closed_.replacements;
  if (is_one_of<control::event::Recovering>(event)) ++closed_.recoveries;
}

void Journal::on_link_faults(MemberId peer, const control::LinkFaultCounts& more) {
  const std::lock_guard lock(mutex_);
  closed_.link_faults[peer].reconnections += more.reconnections;
  closed_.link_faults[peer].damaged += more.damaged;
}

void Journal::mark_step(std::optional<std::uint64_t> steps_done) {
  const Instant now = Clock::now();
  const std::uint64_t step = goodput_.mark(steps_done, now);
  if (trace_) trace_->push(StepEntry{now, step});
}

Journal::Snapshot Journal::snapshot() const {
  const std::lock_guard lock(mutex_);
  Snapshot snapshot = closed_;
  for (const auto& [label, counter_set] : counter_sets_)
    add_to(snapshot.counters[label], counter_set->read());
  snapshot.time = goodput_.summary();
  snapshot.blocked = goodput_.blocked();
  snapshot.is_drained = is_drained_.load();
  snapshot.has_failed = has_failed();
  return snapshot;
}

}  // namespace collectives::telemetry
