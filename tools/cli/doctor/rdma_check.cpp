#include "rdma_check.hpp"

#include <collectives/collectives.hpp>

#include <cstring>
#include <map>
#include <mutex>

#include "base/text.hpp"
#include "base/wire.hpp"

namespace collectives::cli {
namespace {

// Longer than a trial may take before it is logged as overdue.
constexpr std::chrono::seconds kLongestTrials{20};

/// Empty if `auto` takes it.
std::string why_no_ucx() {
  const std::vector<TransportStatus> statuses = probe_transports();
  return std::ranges::find(statuses, "ucx", &TransportStatus::name)->reason;
}

/// What a job has logged of its trials.
class TrialLog {
 public:
  void add(std::string_view line) {
    constexpr std::string_view kStart = "the link to member ";
    if (!line.starts_with(kStart)) return;
    const std::string rest(line.substr(kStart.size()));
    std::size_t digits = 0;
    const int member = std::stoi(rest, &digits);
    const std::lock_guard lock(mutex_);
    outcomes_[member] = rest.substr(digits + 1);
  }

  /// Such as "stays on tcp, since ...". Empty while the trial runs.
  std::string outcome_with(int member) {
    const std::lock_guard lock(mutex_);
    return outcomes_[member];
  }

 private:
  std::mutex mutex_;
  std::map<int, std::string> outcomes_;
};

Communicator form_job(DoctorGroup& group, const bootstrap::Settings& settings, TrialLog& log) {
  const auto all_gather = [&](std::span<const std::byte> mine, std::span<std::byte> all) {
    std::byte* next = all.data();
    for (const std::string& part :
         group.all_gather({reinterpret_cast<const char*>(mine.data()), mine.size()})) {
      std::memcpy(next, part.data(), std::min(part.size(), mine.size()));
      next += mine.size();
    }
  };
  Options options;
  options.timeout = 3 * kLongestTrials;
  options.network_interface = settings.network_interface;
  options.log_level = LogLevel::info;
  options.log = [&log](LogLevel /*level*/, std::string_view line) { log.add(line); };
  return Communicator::create({.rank = *group.own_index(),
                               .size = static_cast<int>(group.hosts().size()),
                               .all_gather = all_gather},
                              options);
}

/// For each other host that offers RDMA too, what became of the link unless it works.
std::vector<std::string> run_trials(DoctorGroup& group, const bootstrap::Settings& settings) {
  TrialLog log;
  Communicator job = form_job(group, settings, log);
  const auto is_on_trial = [&](int host) {
    return job.transport_to(host) == "ucx" && log.outcome_with(host).empty();
  };
  const Instant deadline = Clock::now() + kLongestTrials;
  const std::vector<int> sent(job.size());
  std::vector<int> received(job.size());
  for (std::array running{1}; running[0] != 0; job.all_reduce(running)) {
    job.all_to_all(sent, received, {.algorithm = "direct"});
    running[0] = 0;
    for (int host = 0; host < job.size(); ++host) running[0] += is_on_trial(host) ? 1 : 0;
    if (Clock::now() > deadline) running[0] = 0;
  }

  std::vector<std::string> failures;
  for (int host = 0; host < job.size(); ++host) {
    const std::string outcome =
        is_on_trial(host) ? "stays on tcp, since its trial has not ended" : log.outcome_with(host);
    if (!outcome.starts_with("stays")) continue;
    failures.push_back(format_text("The link from {} to {} {}.", group.name_of(job.rank()),
                                   group.name_of(host), outcome));
  }
  return failures;
}

}  // namespace

RdmaCheck check_rdma(DoctorGroup& group, const bootstrap::Settings& settings) {
  const std::vector<std::string> reasons = group.all_gather(
      settings.transports.empty() ? why_no_ucx() : "COLLECTIVES_TRANSPORT is set.");
  const std::size_t able = std::ranges::count(reasons, "");
  if (able == 0) return {};

  RdmaCheck check;
  for (int host = 0; host < std::ssize(reasons); ++host) {
    if (reasons[host].empty()) continue;
    check.problems.push_back(format_text("{} has no RDMA: {}", group.name_of(host), reasons[host]));
  }
  std::size_t working = able * (able - 1);
  for (const std::string& message : group.all_gather(wire::encode(run_trials(group, settings)))) {
    const auto failures = wire::decode<std::vector<std::string>>(message).value();
    working -= failures.size();
    check.problems.insert(check.problems.end(), failures.begin(), failures.end());
  }
  check.summary = format_text("RDMA works on {}", working);
  return check;
}

}  // namespace collectives::cli
