#include "elastic_monitor.hpp"

#include <fmt/format.h>

#include "notation/notation.hpp"

namespace collectives::cli {
namespace {

/// For the notices that may yet show a process to be needed.
constexpr Milliseconds kTimeToSettle{100};

}  // namespace

ElasticMonitor::ElasticMonitor(const RunOptions& options, RankProcesses& ranks, OutputRelay& relay,
                               Journal& journal)
    : options_(options),
      ranks_(ranks),
      relay_(relay),
      journal_(journal),
      fault_log_(options.plan, options.size()),
      table_(ranks, relay, fault_log_),
      outcome_(options, fault_log_),
      dispatcher_(options.plan, table_, journal, relay) {
  if (options.respawn) respawner_.emplace(table_, fault_log_, journal, relay, options);
  journal.set_reader([this](const Entry& entry) { read(entry); });
}

void ElasticMonitor::start_founders() {
  for (int slot = 0; slot < options_.local_size; ++slot) {
    table_.start_founder(options_.first_rank() + slot, slot);
  }
  dispatcher_.assign_call_faults();
}

void ElasticMonitor::start_newcomers() {
  dispatcher_.skip_the_past();
  for (int slot = 0; slot < options_.local_size; ++slot) {
    if (options_.spares > 0) {
      table_.start_newcomer(std::nullopt);
    } else if (Process* newcomer = table_.start_newcomer(slot)) {
      newcomer->arrival = journal_.write_arrival("respawn", std::nullopt);
    }
  }
}

void ElasticMonitor::set_other_hosts(OtherHosts others) {
  for (const LostHost& host : others.lost) outcome_.stop_waiting_for(host);
  if (!others.lost.empty()) on_failure();
  table_.set_other_hosts(std::move(others));
}

void ElasticMonitor::read(const Entry& entry) {
  if (const auto* aborted = std::get_if<entry::Aborted>(&entry.what)) {
    if (!outcome_.is_aborted()) relay_.say(aborted->why);
  }
  fault_log_.read(entry);
  outcome_.read(entry);
  dispatcher_.read(entry);
  if (const auto* joined = std::get_if<entry::Joined>(&entry.what)) {
    if (joined->rank) table_.set_replaces_ranks();
    if (options_.elastic) give_up_at_.reset();
  } else if (const auto* exited = std::get_if<entry::Exited>(&entry.what)) {
    if (exited->status != 0) on_failure();
  }
}

void ElasticMonitor::on_failure() {
  if (options_.elastic && outcome_.has_members()) return;
  give_up_at_ = give_up_at_.value_or(Clock::now() + options_.grace);
}

void ElasticMonitor::add_interests(std::vector<pollfd>& list) const {
  for (const Process& process : table_.processes()) process.socket.add_interests(list);
}

void ElasticMonitor::read_notices() {
  for (Process& process : table_.processes()) read_notices_of(process);
}

void ElasticMonitor::read_notices_of(Process& process) {
  process.socket.receive([&](MemberId sender, const control::launcher::Notice& notice) {
    on_notice(process, sender, notice);
  });
}

void ElasticMonitor::on_notice(Process& process, MemberId sender,
                               const control::launcher::Notice& notice) {
  const Instant time{std::chrono::nanoseconds(notice.time_ns)};
  if (const auto* injected = std::get_if<control::launcher::Injected>(&notice.what)) {
    dispatcher_.on_injected(process, injected->id, time);
  } else if (const auto* event = std::get_if<control::Event>(&notice.what)) {
    journal_.write(entry::Reported{sender, *event}, time);
    if (sender == process.id) on_own_event(process, *event, time);
  } else {
    on_joined(process, std::get<control::launcher::Joined>(notice.what), time);
  }
}

void ElasticMonitor::on_own_event(Process& process, const control::Event& event, Instant time) {
  if (std::holds_alternative<control::event::Out>(event)) {
    process.out = true;
    process.out_since = time;
  } else if (const auto* recovering = std::get_if<control::event::Recovering>(&event)) {
    process.recovering = true;
    process.calls_before_recovery += recovering->calls;
  } else if (std::holds_alternative<control::event::Resumed>(event)) {
    process.recovering = false;
  } else if (std::holds_alternative<control::event::Drained>(event)) {
    process.drained = true;
    relay_.say(fmt::format("{} (pid {}) was drained.", process.name(), process.pid));
  }
}

void ElasticMonitor::on_rank_taken(Process& process, int rank, Instant time) {
  process.rank = rank;
  if (process.id) return;

  // The survivors have told of their recovery before they let this one in.
  for (Process& other : table_.processes()) {
    if (&other != &process && other.socket.connected()) read_notices_of(other);
  }
  process.calls_before_joining = table_.census().calls_before_recovery;
  process.calls_before_recovery = process.calls_before_joining;
  process.recovering = true;
  if (process.is_spare) {
    process.started = time;
    process.arrival = journal_.write_arrival("spare", std::nullopt, time);
    relay_.say(fmt::format("a spare (pid {}) takes rank {}.", process.pid, rank));
  }
}

void ElasticMonitor::check_flags_against_policy() {
  if (options_.spares > 0 && !table_.replaces_ranks()) {
    abort(
        "--spares needs a job with on_failure = replace, and this program has another policy, "
        "under which a spare has no rank to wait for. Use --respawn alone.",
        kUsageStatus);
  }
  for (const Fault& fault : options_.plan.faults) {
    if (!table_.replaces_ranks() || fault.member < options_.size()) continue;
    abort(fmt::format("--fault {}: this job replaces ranks, so name a rank from 0 to {}.",
                      fault.text, options_.size() - 1),
          kUsageStatus);
  }
}

void ElasticMonitor::abort(const std::string& why, std::optional<int> status) {
  if (!outcome_.is_aborted()) journal_.write(entry::Aborted{why, status});
}

void ElasticMonitor::on_joined(Process& process, const control::launcher::Joined& joined,
                               Instant time) {
  if (joined.rank) on_rank_taken(process, *joined.rank, time);
  if (process.id != joined.id) {
    if (process.out) {
      journal_.write(entry::Dismissed{*process.id}, time);
      process.arrival = journal_.write_arrival("rejoin", std::nullopt, process.out_since);
    }
    process.socket.cancel_requests();
    process.id = joined.id;
    ranks_.set_number(process.pid, joined.rank.value_or(joined.id));
  }
  process.joined = true;
  process.out = false;
  process.heartbeat_timeout_ms = joined.heartbeat_timeout_ms;
  journal_.write(entry::Joined{joined.id, joined.rank, std::exchange(process.arrival, {})}, time);

  check_flags_against_policy();
  if (!interrupted_) dispatcher_.assign_call_faults();
}

Instant ElasticMonitor::advance() {
  if (paused_since_) return Instant::max();

  const Instant now = Clock::now();
  Instant next = Instant::max();
  if (!interrupted_) dispatcher_.deliver();
  if (const std::optional<Instant> formed = outcome_.formed(); formed && !interrupted_) {
    dispatcher_.assign_call_faults();
    const Instant origin = *formed + paused_for_;
    if (const auto age = dispatcher_.dispatch_due(now - origin)) next = origin + *age;
    if (respawner_) next = std::min(next, respawner_->advance(now));
    if (respawner_ && respawner_->is_exhausted()) {
      abort("a rank is vacant, and no process is left to take it.");
    }
  }
  if (outcome_.is_aborted()) return now;
  return std::min({next, dispatcher_.thaw_due(now), terminate_leftovers(now),
                   give_up_at_.value_or(Instant::max())});
}

bool ElasticMonitor::on_exit(pid_t pid, int status) {
  std::list<Process>& processes = table_.processes();
  const auto process = std::ranges::find_if(
      processes, [&](const Process& each) { return each.pid == pid && !each.status; });
  if (process == processes.end()) return false;
  process->status = status;
  process->ended = Clock::now();
  process->socket.close();

  bool is_worth_a_message = status != 0 && !process->terminated;
  if (!process->id) {
    // A newcomer is bound to fail when the job has ended without it.
    is_worth_a_message &= table_.census().goes_on;
  } else if (process->terminated) {
    journal_.write(entry::Dismissed{*process->id});
  } else {
    const bool finished = status == 0 && !process->out && !process->killed;
    journal_.write(entry::Exited{*process->id, status, finished, interrupted_}, process->ended);
  }
  if (!respawner_) processes.erase(process);
  return is_worth_a_message;
}

void ElasticMonitor::interrupt() {
  interrupted_ = true;
  table_.dismiss_spares();
}

bool ElasticMonitor::is_spare(pid_t pid) const {
  return table_.replaces_ranks() &&
         std::ranges::any_of(table_.processes(), [&](const Process& each) {
           return each.pid == pid && each.is_waiting();
         });
}

void ElasticMonitor::pause() { paused_since_ = paused_since_.value_or(Clock::now()); }

void ElasticMonitor::resume() {
  if (paused_since_ && has_formed()) paused_for_ += Clock::now() - *paused_since_;
  paused_since_.reset();
}

bool ElasticMonitor::must_end() const {
  return outcome_.is_aborted() || (give_up_at_ && Clock::now() >= *give_up_at_);
}

bool ElasticMonitor::goes_on_elsewhere() const {
  return !interrupted_ && table_.other_hosts().census.is_needed;
}

Instant ElasticMonitor::terminate_leftovers(Instant now) {
  if (table_.own_census().is_needed || goes_on_elsewhere()) {
    unneeded_since_.reset();
    return Instant::max();
  }
  unneeded_since_ = unneeded_since_.value_or(now);

  Instant next = Instant::max();
  for (Process& process : table_.processes()) {
    if (process.status || process.terminated) continue;
    // One that knows that it is out gets time to say so, or to save its work.
    const bool awake = (process.out || process.drained) && process.stalled_until < now;
    const Instant due = *unneeded_since_ + (awake ? options_.grace : kTimeToSettle);
    if (now < due) {
      next = std::min(next, due);
    } else {
      process.terminate();
    }
  }
  return next;
}

void ElasticMonitor::close() {
  // Nothing is written of those that were cut short, and so they count against the job.
  for (const Process& process : table_.processes()) {
    if (process.id && !process.status && !table_.is_needed(process)) {
      journal_.write(entry::Dismissed{*process.id});
    }
  }
}

RunSummary ElasticMonitor::summarize() const {
  return outcome_.summarize(table_.replaces_ranks(), table_.other_hosts().lost);
}

}  // namespace collectives::cli
