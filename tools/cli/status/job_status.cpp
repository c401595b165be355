#include "job_status.hpp"

#include <algorithm>
#include <set>

#include "base/collective.hpp"
#include "base/internal_groups.hpp"

namespace collectives::cli::status {
namespace {

// Members are not asked at the same instant, so in a healthy job some always seem to be behind.
constexpr double kLongWaitSeconds = 0.25;

/// Whom a member waits for.
struct WaitSet {
  std::set<MemberId> awaited;
  bool is_long = false;
  bool cannot_move = false;  ///< A call that all are in may just have much data to move.
};

const control::GroupSummary* summary_in(const MemberStatus& member, std::uint64_t group) {
  const std::vector<control::GroupSummary>& summaries = member.report.summaries;
  const auto found = std::ranges::find(summaries, group, &control::GroupSummary::group);
  return found == summaries.end() ? nullptr : &*found;
}

void note_summary(CommunicatorStatus& communicator, MemberId member,
                  const control::GroupSummary& summary) {
  if (communicator.members.empty() || summary.epoch > communicator.epoch) {
    communicator.name = summary.name;
    communicator.is_whole_job = summary.is_whole_job;
    communicator.epoch = summary.epoch;
    communicator.members = summary.members;
  }
  if (summary.error) communicator.error = summary.error;
  if (!summary.call) return;

  std::vector<OpenCall>& calls = communicator.calls;
  auto open = std::ranges::find_if(
      calls, [&](const OpenCall& other) { return other.call.number >= summary.call->number; });
  if (open == calls.end() || open->call.number != summary.call->number) {
    open = calls.insert(open, {*summary.call});
  }
  open->seconds = std::max(open->seconds, summary.seconds);
  open->inside.push_back(member);
}

using MembersById = std::map<MemberId, MemberStatus*>;

void find_absent(OpenCall& open, std::uint64_t group, std::span<const MemberId> members,
                 const MembersById& by_id) {
  for (const MemberId id : members) {
    const auto found = by_id.find(id);
    if (found == by_id.end() || found->second->presence != MemberStatus::Presence::answers) {
      open.unknown.push_back(id);
      continue;
    }
    const control::GroupSummary* summary = summary_in(*found->second, group);
    if (summary == nullptr ||
        (summary->call ? summary->call->number : summary->calls_ended) < open.call.number) {
      open.missing.push_back(id);
    }
  }
}

WaitSet waits_of(const MemberStatus& member, const JobStatus& job) {
  WaitSet waits;
  const auto add = [&](const std::vector<MemberId>& awaited, double seconds, bool is_stuck) {
    if (awaited.empty()) return;
    waits.awaited.insert(awaited.begin(), awaited.end());
    waits.is_long |= seconds >= kLongWaitSeconds;
    waits.cannot_move |= is_stuck && seconds >= kLongWaitSeconds;
  };
  for (const control::GroupSummary& summary : member.report.summaries) {
    add(summary.awaited_by_messages, summary.message_seconds, true);
    add(summary.awaited, summary.seconds, false);
    for (const OpenCall& open : job.communicators.at(summary.group).calls) {
      if (!summary.call || summary.call->number != open.call.number) continue;
      // A caller that is not blocked on its request is free to make the call that others lack.
      add(open.missing, summary.seconds, !summary.awaited.empty());
      add(open.unknown, summary.seconds, false);
    }
  }
  return waits;
}

void find_blame(JobStatus& job) {
  std::map<MemberId, WaitSet> waiting;
  for (const MemberStatus& member : job.members) {
    WaitSet waits = waits_of(member, job);
    if (!waits.awaited.empty()) waiting[member.id] = std::move(waits);
  }

  std::set<MemberId> holding_up;
  std::set<MemberId> stuck;
  for (const auto& [id, waits] : waiting) {
    if (waits.cannot_move) stuck.insert(id);
    if (!waits.is_long) continue;
    for (const MemberId other : waits.awaited) {
      if (!waiting.contains(other)) holding_up.insert(other);
    }
  }
  job.holding_up.assign(holding_up.begin(), holding_up.end());

  const auto may_be_freed = [&](MemberId id) {
    return std::ranges::any_of(waiting[id].awaited,
                               [&](MemberId other) { return !stuck.contains(other); });
  };
  while (std::erase_if(stuck, may_be_freed) != 0) {
  }
  job.deadlocked.assign(stuck.begin(), stuck.end());
}

void hide_idle_internal_groups(std::vector<MemberStatus>& members) {
  std::set<std::uint64_t> waited_in;
  for (const MemberStatus& member : members) {
    for (const control::GroupSummary& summary : member.report.summaries) {
      if ((summary.call && summary.seconds >= kLongWaitSeconds) ||
          summary.message_seconds >= kLongWaitSeconds) {
        waited_in.insert(summary.group);
      }
    }
  }
  for (MemberStatus& member : members) {
    std::erase_if(member.report.summaries, [&](const control::GroupSummary& summary) {
      return is_internal_group(summary.name) && !waited_in.contains(summary.group);
    });
  }
}

/// A member that has left its rank may be in the job for a little longer, beside its successor.
void find_holders_and_spares(JobStatus& job, int ranks) {
  job.ranks.resize(ranks);
  for (const MemberStatus& member : job.members) {
    const control::MemberReport& report = member.report;
    job.spares.insert(job.spares.end(), report.newcomers.begin(), report.newcomers.end());
    if (!member.rank || *member.rank < 0 || *member.rank >= ranks || report.drained) continue;
    job.ranks[*member.rank] = {member.id, member.id >= ranks, report.draining};
  }
}

}  // namespace

JobStatus assess(std::vector<MemberStatus> members, int ranks) {
  JobStatus job{std::move(members)};
  const bool replaces_ranks = ranks > 0 && ranks <= kMostRanks;
  if (replaces_ranks) {
    hide_idle_internal_groups(job.members);
    find_holders_and_spares(job, ranks);
  }
  MembersById by_id;
  for (MemberStatus& member : job.members) {
    by_id[member.id] = &member;
    job.recovering |= member.report.recovering;
    for (const control::GroupSummary& summary : member.report.summaries) {
      note_summary(job.communicators[summary.group], member.id, summary);
    }
  }
  for (auto& [group, communicator] : job.communicators) {
    for (OpenCall& open : communicator.calls) find_absent(open, group, communicator.members, by_id);
    if (!communicator.is_whole_job || replaces_ranks) continue;
    for (int rank = 0; rank < std::ssize(communicator.members); ++rank) {
      const auto found = by_id.find(communicator.members[rank]);
      if (found != by_id.end()) found->second->rank = rank;
    }
  }
  find_blame(job);
  return job;
}

}  // namespace collectives::cli::status
