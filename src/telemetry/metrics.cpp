#include "telemetry/metrics.hpp"

#include <unistd.h>

#include "base/text.hpp"
#include "telemetry/quoting.hpp"
#include "telemetry/writing.hpp"

namespace collectives::telemetry {
namespace {

constexpr int kMetricsVersion = 1;

// With more, a job would make Prometheus keep the square of its size in series.
constexpr std::size_t kMostPeersListed = 256;

/// The text format, with this member's labels on every sample.
class Exposition {
 public:
  // Prometheus keeps the label `job` for itself.
  explicit Exposition(const Identity& identity)
      : labels_(format_text(R"(run="{}",member="{}")", identity.job, identity.member)) {}

  /// The samples that follow are its. A name that ends in _total is a counter's.
  Exposition& family(std::string_view name, std::string_view help) {
    name_ = format_text("collectives_{}", name);
    heading_ = format_text("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help,
                           name.ends_with("_total") ? "counter" : "gauge");
    return *this;
  }

  Exposition& sample(auto value, std::string_view labels = {}) {
    text_ += std::exchange(heading_, {});
    text_ +=
        format_text("{}{{{}{}{}}} {}\n", name_, labels_, labels.empty() ? "" : ",", labels, value);
    return *this;
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string labels_;
  std::string name_;
  std::string heading_;
  std::string text_;
};

void add_member(Exposition& out, const Journal::Snapshot& snapshot, bool is_running) {
  const Identity& identity = *snapshot.identity;
  out.family("member_info", "Where the member runs, and the version of these metrics.")
      .sample(1, format_text(R"(host={},pid="{}",format_version="{}")",
                             prometheus_label(identity.host), identity.pid, kMetricsVersion));
  out.family("running", "1 until the member ends. One that is killed stays at 1.")
      .sample(is_running ? 1 : 0);
  out.family("failed", "1 if the member has ended in an error.")
      .sample(!is_running && snapshot.has_failed ? 1 : 0);
  out.family("updated_timestamp_seconds", "When these metrics were written.")
      .sample(seconds(std::chrono::system_clock::now().time_since_epoch()));
  out.family("members_lost_total", "Members that have failed while this one was in the job.")
      .sample(snapshot.members_lost);
  out.family("blocked_seconds_total", "Time that this member has been held up by others.")
      .sample(seconds(snapshot.blocked));
}

void add_replacement(Exposition& out, const Journal::Snapshot& snapshot) {
  if (!snapshot.identity->rank) return;
  out.family("rank", "The rank that this member holds, or held.").sample(*snapshot.identity->rank);
  out.family("recoveries_total", "Recoveries that this member has begun.")
      .sample(snapshot.recoveries);
  out.family("replacements_total", "Ranks that this member has seen pass to another.")
      .sample(snapshot.replacements);
  out.family("drained", "1 once this member has left its rank on request.")
      .sample(snapshot.is_drained ? 1 : 0);
}

void add_counters(Exposition& out, const std::map<std::string, Counters>& counters) {
  const auto by_operation = [&](std::string_view name, std::string_view help, auto value_of) {
    out.family(name, help);
    for (const auto& [communicator, own] : counters) {
      for (const auto& [operation, row] : own.operations) {
        out.sample(value_of(row),
                   format_text(R"(communicator={},operation="{}")", communicator, operation));
      }
    }
  };
  using Row = const OperationCounters&;
  by_operation("calls_total", "Calls that have ended.", [](Row row) { return row.calls; });
  by_operation("sent_bytes_total", "Payload sent to other members.",
               [](Row row) { return row.bytes_sent; });
  by_operation("call_seconds_total", "Time from the start of calls to their end.",
               [](Row row) { return row.time.count(); });
  by_operation("call_waiting_seconds_total", "Time in calls in which nothing moved.",
               [](Row row) { return row.waiting.count(); });

  Counters all;
  for (const auto& [communicator, own] : counters) add_to(all, own);
  if (all.bytes_to.size() > kMostPeersListed) return;
  out.family("peer_sent_bytes_total", "Payload sent to each member.");
  for (const auto& [peer, bytes] : all.bytes_to)
    out.sample(bytes, format_text(R"(peer="{}")", peer));
}

void add_link_faults(Exposition& out, const Journal::Snapshot& snapshot) {
  if (snapshot.link_faults.empty()) return;
  out.family("link_reconnections_total", "TCP connections with each member that were made again.");
  for (const auto& [peer, faults] : snapshot.link_faults)
    out.sample(faults.reconnections, format_text(R"(peer="{}")", peer));
  out.family("link_damaged_records_total", "Records from each member that failed their check.");
  for (const auto& [peer, faults] : snapshot.link_faults)
    out.sample(faults.damaged, format_text(R"(peer="{}")", peer));
}

void add_goodput(Exposition& out, const GoodputTracker::Summary& summary) {
  if (!summary.last_new_step) return;
  const Goodput& goodput = summary.goodput;
  out.family("time_seconds_total",
             "The wall time from the first step's mark to the last, in parts.")
      .sample(goodput.useful.count(), R"(part="useful")")
      .sample(goodput.communication.count(), R"(part="communication")")
      .sample(goodput.stragglers.count(), R"(part="stragglers")")
      .sample(goodput.detection.count(), R"(part="detection")")
      .sample(goodput.recovery.count(), R"(part="recovery")")
      .sample(goodput.redone.count(), R"(part="redone")");
  out.family("steps_total", "Steps done, without those done again.").sample(goodput.steps);
  out.family("step_age_seconds", "Time since the last new step was marked.")
      .sample(seconds(Clock::now() - *summary.last_new_step));

  if (!summary.objective) return;
  out.family("objective_step_seconds", "The longest that a step is meant to take.")
      .sample(summary.objective->step_time.count());
  out.family("objective_target_ratio", "The share of steps that is meant to take no longer.")
      .sample(summary.objective->target);
  out.family("slow_steps_total", "Steps that took longer.").sample(goodput.slow_steps);
  out.family("conformance_ratio", "The share of the latest steps that took no longer.")
      .sample(goodput.conformance);
  out.family("error_budget_burn_ratio", "The latest steps' misses, over those that are allowed.")
      .sample(goodput.budget_burn);
}

}  // namespace

void MetricsFile::write(const Journal::Snapshot& snapshot, bool is_running) {
  if (!snapshot.identity) return;
  Exposition out(*snapshot.identity);
  add_member(out, snapshot, is_running);
  add_replacement(out, snapshot);
  add_counters(out, snapshot.counters);
  add_link_faults(out, snapshot);
  add_goodput(out, snapshot.time);

  const auto path = directory_ / format_text("collectives-{}-{}.prom", snapshot.identity->job,
                                             snapshot.identity->member);
  const std::string draft = path.string() + ".new";  // An exporter reads only *.prom.
  create_with(draft, out.text());
  if (rename(draft.c_str(), path.c_str()) != 0) {
    const int number = errno;
    unlink(draft.c_str());
    throw system_error("replace " + path.string(), number);
  }
  // After a rejoin, the counters go on under the new id.
  if (!last_.empty() && last_ != path) unlink(last_.c_str());
  last_ = path;
}

}  // namespace collectives::telemetry
