#include "fault_dispatcher.hpp"

#include <fmt/format.h>

namespace collectives::cli {

void FaultDispatcher::read(const Entry& entry) {
  if (const auto* assigned = std::get_if<entry::Assigned>(&entry.what)) {
    assigned_.insert(assigned->fault);
    if (assigned->member) pending_.push_back({assigned->fault, *assigned->member});
  } else if (const auto* struck = std::get_if<entry::Struck>(&entry.what)) {
    std::erase_if(call_faults_, [&](const DueFault& due) { return due.fault == struck->fault; });
    std::erase_if(pending_, [&](const Pending& pending) {
      return pending.fault == struck->fault && pending.member == struck->member;
    });
  }
}

MemberStates FaultDispatcher::member_states() const {
  MemberStates states;
  if (table_.replaces_ranks()) states.by_rank.emplace();
  for (const Census::Member& member : table_.census().members) {
    if (states.by_rank) (*states.by_rank)[member.rank] = member.id;
    std::vector<MemberId>* list = member.stalled ? &states.stalled : &states.healthy;
    for (const Pending& pending : pending_) {
      if (pending.member != member.id || list == &states.dying) continue;
      const Fault& fault = plan_.faults[pending.fault];
      if (fault.kind == Fault::Kind::kill) list = &states.dying;
      if (fault.stalls()) list = &states.stalled;
    }
    list->push_back(member.id);
  }
  for (auto* list : {&states.healthy, &states.stalled}) std::sort(list->begin(), list->end());
  return states;
}

void FaultDispatcher::assign_call_faults() {
  if (table_.other_hosts().is_leader && !(pending_.empty() && call_faults_.empty())) {
    const std::vector<Census::Member> members = table_.census().members;
    std::erase_if(pending_, [&](const Pending& pending) {
      return std::ranges::count(members, pending.member, &Census::Member::id) == 0;
    });
    for (const DueFault& due : call_faults_) {
      if (std::ranges::count(pending_, due.fault, &Pending::fault) != 0) continue;
      if (const auto member = scheduler_.choose_member(due, member_states())) {
        journal_.write(entry::Assigned{due.fault, member});
      }
    }
  }
  deliver();
}

void FaultDispatcher::deliver() {
  std::vector<std::pair<int, Process*>> due;
  for (Pending& pending : pending_) {
    Process* victim = pending.is_delivered ? nullptr : table_.find_member(pending.member);
    if (victim == nullptr) continue;
    pending.is_delivered = true;
    due.emplace_back(pending.fault, victim);
  }
  for (const auto& [fault, victim] : due) deliver(fault, *victim);
}

void FaultDispatcher::deliver(int fault, Process& victim) {
  const Fault& planned = plan_.faults[fault];
  const Fault::Kind kind = planned.kind;
  if (planned.trigger == Fault::Trigger::call || kind == Fault::Kind::hang ||
      kind == Fault::Kind::slow) {
    control::FaultRequest request = planned.request(fault);
    // A replacement counts from its own first call.
    if (request.call != 0) request.call -= std::min(request.call - 1, victim.calls_before_joining);
    victim.socket.request(request);
  } else if (kind == Fault::Kind::join) {
    strike(fault, victim, Clock::now());
  } else if (victim.socket.connected()) {
    const Instant time = Clock::now();
    kill(victim.socket.peer(), kind == Fault::Kind::kill ? SIGKILL : SIGSTOP);
    strike(fault, victim, time);
  }
}

void FaultDispatcher::on_injected(Process& process, int fault, Instant time) {
  if (process.id && fault >= 0 && fault < std::ssize(plan_.faults)) strike(fault, process, time);
}

std::optional<Clock::duration> FaultDispatcher::dispatch_due(Clock::duration age) {
  for (const DueFault& due : std::exchange(postponed_, {})) dispatch(due);
  while (const std::optional<DueFault> due = scheduler_.take(age)) {
    if (!skips_the_past_ || plan_.faults[due->fault].trigger != Fault::Trigger::random)
      dispatch(*due);
  }
  skips_the_past_ = false;
  return scheduler_.next_time();
}

bool FaultDispatcher::awaits_replacement(const DueFault& due) const {
  const std::optional<MemberId> rank = plan_.faults[due.fault].member;
  return table_.replaces_ranks() && rank && !member_states().by_rank->contains(*rank);
}

void FaultDispatcher::dispatch(const DueFault& due) {
  const bool is_leader = table_.other_hosts().is_leader;
  if (plan_.faults[due.fault].trigger == Fault::Trigger::time) {
    if (assigned_.contains(due.fault)) return;
    // The leader may be lost already, and the next must not leave this out.
    if (!is_leader || awaits_replacement(due)) return postponed_.push_back(due);
  }
  if (!is_leader) return;
  journal_.write(entry::Assigned{due.fault, scheduler_.choose_member(due, member_states())});
  deliver();
}

void FaultDispatcher::strike(int fault, Process& victim, Instant time) {
  const Fault& injected = plan_.faults[fault];
  journal_.write(entry::Struck{fault, *victim.id}, time);
  if (injected.kind == Fault::Kind::join) {
    const ArrivalId arrival = journal_.write_arrival("join", fault);
    relay_.say(fmt::format("{} starts a newcomer.", injected.text));
    if (Process* newcomer = table_.start_newcomer(table_.free_slot())) newcomer->arrival = arrival;
    return;
  }
  relay_.say(fmt::format("{} strikes {}.", injected.text, victim.name()));

  const Instant end = injected.length ? time + *injected.length : Instant::max();
  if (injected.kind == Fault::Kind::kill) victim.killed = true;
  if (injected.stalls()) victim.stalled_until = std::max(victim.stalled_until, end);
  if (injected.kind == Fault::Kind::freeze) {
    Thaw& thaw = thaws_[*victim.id];
    thaw = {victim.socket.peer(), std::max(thaw.time, end)};
  }
}

Instant FaultDispatcher::thaw_due(Instant now) {
  // A rank that freezes itself says so first, and would miss a SIGCONT that came in between.
  constexpr std::chrono::seconds kLongestWaitForStop{5};
  constexpr Milliseconds kRetry{1};

  Instant next = Instant::max();
  std::erase_if(thaws_, [&](const auto& entry) {
    const auto& [member, thaw] = entry;
    const Process* victim = table_.find_member(member);
    if (victim == nullptr || !victim->socket.connected()) return true;
    if (now < thaw.time || (!is_stopped(thaw.pid) && now < thaw.time + kLongestWaitForStop)) {
      next = std::min(next, std::max(thaw.time, now + kRetry));
      return false;
    }
    kill(thaw.pid, SIGCONT);
    return true;
  });
  return next;
}

}  // namespace collectives::cli
