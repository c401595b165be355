#include "job_outcome.hpp"

#include <fmt/format.h>

#include "process.hpp"

namespace collectives::cli {

JobOutcome::JobOutcome(const RunOptions& options, const FaultLog& fault_log)
    : options_(options), fault_log_(fault_log) {
  for (MemberId id = 0; id < options.size(); ++id) starting_.insert(id);
  running_ = starting_;
}

void JobOutcome::read(const Entry& entry) {
  const Instant time = entry.time();
  if (const auto* joined = std::get_if<entry::Joined>(&entry.what)) {
    running_.insert(joined->member);
    if (starting_.erase(joined->member) != 0) {
      last_founder_joined_ = std::max(last_founder_joined_.value_or(time), time);
    }
  } else if (const auto* exited = std::get_if<entry::Exited>(&entry.what)) {
    starting_.erase(exited->member);
    running_.erase(exited->member);
    if (exited->status != 0) failures_.push_back({exited->member, exited->status, time});
    if (exited->finished) finished_.push_back(exited->member);
  } else if (const auto* dismissed = std::get_if<entry::Dismissed>(&entry.what)) {
    starting_.erase(dismissed->member);
    running_.erase(dismissed->member);
  } else if (const auto* aborted = std::get_if<entry::Aborted>(&entry.what)) {
    if (!aborted_) aborted_ = *aborted;
  }
}

void JobOutcome::stop_waiting_for(const LostHost& host) {
  std::erase_if(starting_, [&](MemberId id) { return id / options_.local_size == host.index; });
}

std::optional<Instant> JobOutcome::formed() const {
  return starting_.empty() ? last_founder_joined_ : std::nullopt;
}

int JobOutcome::status_of_failed_job() const {
  if (aborted_ && aborted_->status) return *aborted_->status;
  if (failures_.empty()) return 1;
  // A killed process may take longer to end than those that fail because of it.
  const auto precedence = [&](const Failure& failure) {
    const Instant time = fault_log_.evicted_at(failure.member).value_or(failure.time);
    return std::pair(fault_log_.recovered_from(failure.member), std::min(time, failure.time));
  };
  return exit_status_of(std::ranges::min(failures_, {}, precedence).status);
}

RunSummary JobOutcome::summarize(bool replaces_ranks, std::span<const LostHost> lost) const {
  RunSummary summary{.founders = options_.size(),
                     .hosts = options_.hosts,
                     .plan = options_.plan,
                     .finished = finished_,
                     .replaces_ranks = replaces_ranks,
                     .spares = options_.spares,
                     .why_given_up = fault_log_.why_given_up()};
  std::erase_if(summary.finished,
                [&](MemberId member) { return fault_log_.left_its_rank(member); });
  std::ranges::sort(summary.finished);
  for (const MemberId member : summary.finished) {
    if (const auto rank = fault_log_.rank_of(member)) summary.finished_ranks.push_back(*rank);
  }
  std::ranges::sort(summary.finished_ranks);

  const auto was_overcome = [&](MemberId member) {
    return fault_log_.lost_by_plan(member) || fault_log_.recovered_from(member);
  };
  summary.survived = !aborted_ && !summary.finished.empty() &&
                     std::ranges::all_of(failures_, was_overcome, &Failure::member) &&
                     std::ranges::all_of(running_, was_overcome);
  summary.status = summary.survived ? 0 : status_of_failed_job();
  if (!last_founder_joined_) return summary;

  summary.length = Clock::now() - *last_founder_joined_;
  summary.rows = fault_log_.rows(*last_founder_joined_);
  for (const LostHost& host : lost) {
    summary.rows.push_back(
        {.kind = "host",
         .time = std::max(host.time, *last_founder_joined_) - *last_founder_joined_,
         .outcome = fmt::format("host {} ({}) {}", host.index, host.name, host.how),
         .host = host.index});
  }
  std::ranges::stable_sort(summary.rows, {}, &RunSummary::Row::time);
  return summary;
}

}  // namespace collectives::cli
