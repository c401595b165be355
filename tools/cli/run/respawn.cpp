#include "respawn.hpp"

#include <fmt/format.h>

namespace collectives::cli {
namespace {

/// A member that fails by an exception is evicted a moment before it hangs up.
constexpr Milliseconds kTimeToHangUp{250};

/// A process that starts takes processor time from the recovery, so a new spare waits for its end.
constexpr Milliseconds kLongestWaitForRecovery{2000};

// The guard against a crash loop.
constexpr std::chrono::seconds kEarly{10};
constexpr int kMostEarlyFailures = 5;
constexpr Milliseconds kFirstDelay{100};

Milliseconds delay_after(int early_failures) {
  if (early_failures < 2 || early_failures >= kMostEarlyFailures) return {};
  return kFirstDelay * (1 << (early_failures - 2));
}

}  // namespace

Instant Respawner::advance(Instant now) {
  Instant next = Instant::max();
  const bool goes_on = job_goes_on();
  if (goes_on) {
    next = start_spares(now);
  } else {
    table_.dismiss_spares();
  }
  std::list<Process>& processes = table_.processes();
  for (auto each = processes.begin(); each != processes.end();) {
    const auto process = each++;
    if (!process->status) {
      if (goes_on) next = std::min(next, end_if_evicted(*process, now));
      continue;
    }

    // What is left of its process group may hold a GPU too. Each end there raises SIGCHLD here.
    const bool wanted = goes_on && needs_replacing(*process);
    if (!process->group_is_gone) {
      process->group_is_gone = kill(-process->pid, wanted ? SIGKILL : 0) != 0;
    }
    if (!wanted || !process->group_is_gone) continue;

    if (const Instant due = time_to_replace(*process); now < due) {
      next = std::min(next, due);
    } else {
      replace(*process);
      processes.erase(process);
    }
  }
  return next;
}

bool Respawner::is_exhausted() const {
  if (table_.other_hosts().awaits_successor) return false;
  // One that has ended stays in the table until it is replaced, or its place is given up.
  const Census census = table_.census();
  return census.places < options_.size() && census.is_recovering && job_goes_on();
}

Instant Respawner::start_spares(Instant now) {
  if (options_.spares == 0 || !table_.replaces_ranks()) return Instant::max();
  std::set<int> ranks;
  for (const Process& process : table_.processes()) {
    if (process.id && !process.status) ranks.insert(process.rank.value_or(*process.id));
  }
  const auto places = std::ssize(table_.processes()) + places_given_up_;
  const auto lacking = options_.spares - (places - std::ssize(ranks));
  if (lacking > 0 && std::exchange(has_started_spares_, true)) {
    short_of_spares_since_ = short_of_spares_since_.value_or(now);
    const Instant due = *short_of_spares_since_ + kLongestWaitForRecovery;
    if (now < due && spares_are_taking_over()) return due;
    relay_.say("starting another spare.");
  }
  short_of_spares_since_.reset();
  for (int count = 0; count < lacking; ++count) {
    if (table_.start_newcomer(std::nullopt) == nullptr) ++places_given_up_;
  }
  return Instant::max();
}

bool Respawner::spares_are_taking_over() const {
  const Census census = table_.census();
  return options_.spares > 0 && census.holders + census.waiting >= options_.size() &&
         (census.holders < options_.size() || census.is_recovering);
}

Instant Respawner::time_to_replace(const Process& ended) const {
  const Milliseconds for_recovery =
      spares_are_taking_over() ? kLongestWaitForRecovery : Milliseconds{};
  return ended.ended + std::max(delay_after(early_failures(ended)), for_recovery);
}

bool Respawner::job_goes_on() const {
  return !fault_log_.why_given_up() &&
         (table_.other_hosts().census.goes_on || table_.own_census().goes_on);
}

bool Respawner::needs_replacing(const Process& ended) const {
  if (!ended.id) return *ended.status != 0 || ended.is_spare;
  // All ranks end their steps together, so one that is missing from a recovery has not finished.
  if (ended.rank && (fault_log_.left_its_rank(*ended.id) || table_.census().is_recovering))
    return true;
  // SIGKILL leaves no doubt, so there is no need to wait for a survivor to report the death.
  if (ended.joined && exit_status_of(*ended.status) == 128 + SIGKILL) return true;
  return fault_log_.evicted_at(*ended.id) &&
         (*ended.status != 0 || ended.out || fault_log_.lost_by_plan(*ended.id));
}

Instant Respawner::end_if_evicted(Process& running, Instant now) {
  const std::optional<Instant> evicted =
      running.id ? fault_log_.vacated_at(*running.id) : std::nullopt;
  if (!evicted || running.terminated) return Instant::max();

  // One that has left by itself gets time to say why.
  const bool is_stuck =
      running.socket.connected() && !running.drained && fault_log_.evicted_at(*running.id);
  Instant due = *evicted + (is_stuck ? kTimeToHangUp : options_.grace);
  if (now < running.stalled_until) due = now;
  if (now < due) return due;
  running.terminate();
  return Instant::max();
}

int Respawner::early_failures(const Process& ended) const {
  if (!ended.id) return ended.early_failures + 1;
  if (ended.drained) return 0;
  const bool early = ended.ended - ended.started < kEarly && !fault_log_.lost_by_plan(*ended.id);
  return early ? ended.early_failures + 1 : 0;
}

bool Respawner::has_moved(const Process& ended) const {
  const std::optional<MemberId> successor =
      ended.id ? fault_log_.successor_of(*ended.id) : std::nullopt;
  return successor && std::ranges::count(table_.other_hosts().census.members, *successor,
                                         &Census::Member::id) != 0;
}

void Respawner::replace(const Process& ended) {
  if (has_moved(ended)) return;
  const std::string name = ended.id ? ended.name() : "the one that failed";
  const int failures = early_failures(ended);
  if (failures >= kMostEarlyFailures) {
    relay_.say(
        fmt::format("{} processes in a row failed soon after their start, so no other takes "
                    "their place.",
                    failures));
    ++places_given_up_;
    return;
  }

  if (options_.spares > 0) {
    relay_.say("starting another spare.");
    if (Process* spare = table_.start_newcomer(std::nullopt)) {
      spare->early_failures = failures;
    } else {
      ++places_given_up_;
    }
    return;
  }
  relay_.say(fmt::format("starting a newcomer in place of {}.", name));
  const ArrivalId arrival = journal_.write_arrival("respawn", std::nullopt);
  if (Process* newcomer = table_.start_newcomer(ended.slot)) {
    newcomer->arrival = arrival;
    newcomer->early_failures = failures;
  }
}

}  // namespace collectives::cli
