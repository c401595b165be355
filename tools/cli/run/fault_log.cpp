#include "fault_log.hpp"

#include <fmt/format.h>

#include "process.hpp"

namespace collectives::cli {
namespace {

/// A member that is suspected just before a pause ends is evicted just after.
constexpr std::chrono::seconds kAfterEffect{1};

void keep_earliest(std::optional<Instant>& kept, Instant time) {
  kept = std::min(kept.value_or(time), time);
}

void keep_latest(std::optional<Instant>& kept, Instant time) {
  kept = std::max(kept.value_or(time), time);
}

std::optional<Clock::duration> since(Instant start, std::optional<Instant> end) {
  return end ? std::optional(*end - start) : std::nullopt;
}

}  // namespace

void FaultLog::read(const Entry& entry) {
  std::visit([&](const auto& what) { add(what, entry.time()); }, entry.what);
}

void FaultLog::add(const entry::Struck& struck, Instant time) {
  const Fault::Kind kind = plan_.faults.at(struck.fault).kind;
  if (kind == Fault::Kind::join) return;  // Its row is that of the newcomer.
  records_[struck.member].injections.push_back(static_cast<int>(incidents_.size()));
  incidents_.push_back({std::string(to_string(kind)), struck.fault, struck.member, time});
}

void FaultLog::add(const entry::Arrived& arrived, Instant time) {
  arrivals_[arrived.id] = incidents_.size();
  incidents_.push_back({arrived.kind, arrived.fault, std::nullopt, time});
}

void FaultLog::add(const entry::Joined& joined, Instant /*time*/) {
  if (joined.rank) records_[joined.member].rank = joined.rank;
  if (joined.arrival) incidents_[arrivals_.at(*joined.arrival)].member = joined.member;
}

void FaultLog::add(const entry::Reported& reported, Instant time) {
  const MemberId reporter = reported.reporter;
  const control::Event& event = reported.event;
  // An evicted member's view of the others is not the job's.
  const bool is_out = evicted_at(reporter).value_or(Instant::max()) < time;
  if (is_out && !std::holds_alternative<control::event::Out>(event)) return;
  std::visit([&](const auto& which) { note(reporter, time, which); }, event);
}

void FaultLog::note(MemberId reporter, Instant time, const control::event::Suspected& suspected) {
  records_[suspected.member].suspected.push_back(time);
  reporters_[reporter].last_loss = suspected.member;
}

void FaultLog::note(MemberId reporter, Instant time, const control::event::Removed& removed) {
  if (!removed.failed) return;
  MemberRecord& record = records_[removed.member];
  if (!record.evicted) record.reason = removed.reason;
  keep_earliest(record.evicted, time);
  reporters_[reporter].losses.insert(removed.member);
  reporters_[reporter].last_loss = removed.member;
}

void FaultLog::note(MemberId reporter, Instant time, const control::event::Resumed& resumed) {
  keep_earliest(records_[reporter].first_resumed, time);
  Reporter& seen = reporters_[reporter];
  std::erase_if(seen.losses, [&](MemberId lost) {
    if (std::ranges::count(resumed.members, lost) > 0) return false;
    keep_latest(records_[lost].resumed_without, time);
    return true;
  });

  const MemberId first_unmet = std::max({founders_, reporter, seen.newest_met + 1});
  for (const MemberId member : resumed.members) {
    if (member >= first_unmet) keep_latest(records_[member].resumed_with, time);
    seen.newest_met = std::max(seen.newest_met, member);
  }
}

void FaultLog::note(MemberId reporter, Instant /*time*/, const control::event::CallLost& lost) {
  if (const std::optional<MemberId> cause = reporters_[reporter].last_loss) {
    ++records_[*cause].calls_lost[{lost.group, reporter}];
  }
}

void FaultLog::note(MemberId reporter, Instant /*time*/, const control::event::Out& /*out*/) {
  records_[reporter].outlived = true;
}

void FaultLog::note(MemberId reporter, Instant time, const control::event::Replaced& replaced) {
  MemberRecord& record = records_[replaced.member];
  keep_earliest(record.replaced, time);
  record.successor = replaced.successor;
  reporters_[reporter].losses.insert(replaced.member);
  reporters_[reporter].last_loss.reset();  // The calls that a later drain breaks are not its doing.
}

void FaultLog::note(MemberId reporter, Instant time, const control::event::Drained& /*drained*/) {
  records_[reporter].drained = time;
}

void FaultLog::note(MemberId /*reporter*/, Instant /*time*/,
                    const control::event::GaveUp& gave_up) {
  why_given_up_ = gave_up.reason;
}

void FaultLog::add(const entry::Exited& exited, Instant time) {
  if (exited.interrupted) return;
  records_[exited.member].exited = time;
  records_[exited.member].status = exited.status;
}

void FaultLog::add(const entry::Dismissed& dismissed, Instant /*time*/) {
  records_[dismissed.member].outlived = true;
}

std::optional<Instant> FaultLog::evicted_at(MemberId member) const {
  return record_of(member).evicted;
}

std::optional<Instant> FaultLog::vacated_at(MemberId member) const {
  const MemberRecord& record = record_of(member);
  std::optional<Instant> first;
  for (const std::optional<Instant>& time : {record.evicted, record.drained, record.replaced}) {
    if (time) keep_earliest(first, *time);
  }
  return first;
}

bool FaultLog::left_its_rank(MemberId member) const {
  return record_of(member).drained || record_of(member).replaced;
}

bool FaultLog::recovered_from(MemberId member) const {
  return record_of(member).resumed_without.has_value();
}

const FaultLog::MemberRecord& FaultLog::record_of(MemberId member) const {
  static const MemberRecord kUneventful;
  const auto found = records_.find(member);
  return found == records_.end() ? kUneventful : found->second;
}

Instant FaultLog::end_of(const Incident& injection) const {
  const Fault& fault = plan_.faults[*injection.fault];
  return fault.stalls() && fault.length ? injection.time + *fault.length + kAfterEffect
                                        : Instant::max();
}

const FaultLog::Incident* FaultLog::cause_of(MemberId member) const {
  const MemberRecord& record = record_of(member);
  if (record.drained) return nullptr;
  if (!record.evicted && record.status == 0 && !record.outlived) return nullptr;
  const Instant lost = record.evicted.value_or(record.exited.value_or(Instant::max()));

  const Incident* cause = nullptr;
  for (const int index : record.injections) {
    const Incident& injection = incidents_[index];
    const Fault& fault = plan_.faults[*injection.fault];
    if (injection.time > lost || lost > end_of(injection)) continue;
    // A pause or a delay gets a member evicted. It does not explain a crash.
    const bool can_explain = fault.length ? record.outlived || record.status == 0 : true;
    if (can_explain && (cause == nullptr || fault.kind != Fault::Kind::slow)) cause = &injection;
  }
  return cause;
}

void FaultLog::describe_loss(const MemberRecord& record, Instant start,
                             RunSummary::Row& row) const {
  std::optional<Instant> resumed = record.resumed_without;
  if (resumed && record.successor) {
    keep_latest(resumed, record_of(*record.successor).first_resumed.value_or(*resumed));
  }
  row.to_agree = since(start, record.evicted);
  row.to_recover = since(start, resumed);
  row.successor = record.successor;

  std::map<std::uint64_t, int> by_group;
  for (const auto& [key, count] : record.calls_lost) {
    by_group[key.first] = std::max(by_group[key.first], count);
  }
  for (const auto& [group, count] : by_group) row.calls_lost += count;

  if (record.status != 0 && !(record.outlived && record.evicted)) {
    row.outcome = describe_end(record.status);
  } else if (record.drained || (record.replaced && !record.evicted)) {
    row.outcome = "left its rank";
  } else {
    row.outcome = record.evicted ? record.reason : "never came back";
  }
}

RunSummary::Row FaultLog::row_of(const Incident& incident, Instant formed) const {
  RunSummary::Row row{incident.kind, incident.fault, incident.member, incident.time - formed};
  if (!incident.member) {
    row.outcome = "was not admitted";
    return row;
  }

  const MemberRecord& record = record_of(*incident.member);
  if (!incident.fault || plan_.faults[*incident.fault].kind == Fault::Kind::join) {
    row.to_recover = since(incident.time, record.resumed_with);
    row.outcome =
        record.rank ? fmt::format("was admitted as member {}", *incident.member) : "was admitted";
    return row;
  }

  if (cause_of(*incident.member) != &incident) {
    row.outcome = "stayed in the job";
    return row;
  }
  std::optional<Instant> detected;
  for (const Instant time : record.suspected) {
    if (time >= incident.time) keep_earliest(detected, time);
  }
  row.to_detect = since(incident.time, detected);
  describe_loss(record, incident.time, row);
  return row;
}

std::vector<RunSummary::Row> FaultLog::rows(Instant formed) const {
  std::vector<RunSummary::Row> all;
  all.reserve(incidents_.size());
  for (const Incident& incident : incidents_) all.push_back(row_of(incident, formed));

  for (const auto& [member, record] : records_) {
    // A program may end with exit(0), which its peers see as a death after their last call.
    const bool failed =
        record.status != 0 || (record.evicted && (record.outlived || record.resumed_without));
    if (!(failed || left_its_rank(member)) || lost_by_plan(member)) continue;

    std::optional<Instant> first_sign = record.exited;
    if (const auto vacated = vacated_at(member)) keep_earliest(first_sign, *vacated);
    for (const Instant time : record.suspected) keep_earliest(first_sign, time);
    RunSummary::Row row{.kind = record.outlived ? "eviction" : "death",
                        .member = member,
                        .time = *first_sign - formed};
    if (record.drained) row.kind = "drain";
    describe_loss(record, *first_sign, row);
    all.push_back(std::move(row));
  }
  for (RunSummary::Row& row : all) {
    if (row.member) row.rank = rank_of(*row.member);
  }
  return all;
}

}  // namespace collectives::cli
