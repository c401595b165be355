#include "process_table.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace collectives::cli {

std::string Process::name() const {
  return rank ? fmt::format("rank {}", *rank) : fmt::format("member {}", *id);
}

void Process::terminate() {
  terminated = true;
  if (socket.connected()) kill(socket.peer(), SIGKILL);
  kill(pid, SIGKILL);
  kill(-pid, SIGKILL);
}

void ProcessTable::start_founder(int rank, int slot) {
  Process founder{.slot = slot, .id = rank};
  founder.pid = ranks_.start_founder(rank, founder.socket.name());
  processes_.push_back(std::move(founder));
}

Process* ProcessTable::start_newcomer(std::optional<int> slot) {
  try {
    Process newcomer;
    newcomer.slot = slot.value_or(0);
    newcomer.is_spare = !slot;
    const std::string& socket = newcomer.socket.name();
    newcomer.pid = slot ? ranks_.start_newcomer(*slot, socket) : ranks_.start_spare(socket);
    return &processes_.emplace_back(std::move(newcomer));
  } catch (const std::runtime_error& error) {
    relay_.say(fmt::format("no newcomer was started: {}", error.what()));
    return nullptr;
  }
}

bool ProcessTable::is_needed(const Process& process) const {
  if (!process.id || process.status || process.terminated || process.out) return false;
  if (process.stalled_until == Instant::max()) return false;
  if (fault_log_.left_its_rank(*process.id)) return false;
  // One that is evicted and still connected is frozen or hung. One that has left may be at work.
  return !process.socket.connected() || !fault_log_.evicted_at(*process.id);
}

Census ProcessTable::own_census() const {
  Census census{.places = static_cast<int>(processes_.size())};
  const Instant now = Clock::now();
  for (const Process& process : processes_) {
    census.waiting += process.is_waiting() ? 1 : 0;
    census.is_needed |= is_needed(process);
    census.heartbeat_timeout_ms =
        std::max(census.heartbeat_timeout_ms, process.heartbeat_timeout_ms);
    const bool is_connected = process.socket.connected();
    if (is_connected) {
      census.is_recovering |= process.recovering;
      census.calls_before_recovery =
          std::max(census.calls_before_recovery, process.calls_before_recovery);
    }
    if (!process.id || process.status || fault_log_.vacated_at(*process.id)) continue;
    census.holders += process.rank ? 1 : 0;
    if (process.out) continue;
    census.goes_on |= is_connected;
    // A founder counts from its start, so that a seed picks the same one whoever is first to join.
    if (!process.killed && !process.terminated && (is_connected || !process.joined)) {
      census.members.push_back(
          {*process.id, process.rank.value_or(*process.id), now < process.stalled_until});
    }
  }
  return census;
}

Census ProcessTable::census() const {
  Census census = other_hosts_.census;
  // A host that has vanished is missed later than its members.
  std::erase_if(census.members, [&](const Census::Member& member) {
    return fault_log_.vacated_at(member.id).has_value();
  });
  census.add(own_census());
  return census;
}

void ProcessTable::dismiss_spares() {
  for (Process& process : processes_) {
    if (replaces_ranks_ && process.is_waiting()) process.terminate();
  }
}

int ProcessTable::free_slot() const {
  int slot = 0;
  while (std::ranges::count(processes_, slot, &Process::slot) != 0) ++slot;
  return slot;
}

Process* ProcessTable::find_member(MemberId id) {
  for (Process& process : processes_) {
    if (process.id == id && !process.status) return &process;
  }
  return nullptr;
}

}  // namespace collectives::cli
