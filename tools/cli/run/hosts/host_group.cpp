#include "host_group.hpp"

#include "host_settings.hpp"
#include "meeting.hpp"
#include "mpirun.hpp"
#include "notation/notation.hpp"

namespace collectives::cli::hosts {
namespace {

constexpr Milliseconds kBetweenSearches{100};
constexpr std::chrono::seconds kBeforeTellingOfWait{10};

/// For the others to hear why there will be no job.
constexpr std::chrono::seconds kRefusalLinger{2};

/// Ranks try each in turn, and one that has a member is enough.
constexpr std::size_t kMostOtherRendezvousHosts = 16;

std::string rendezvous_entry(const LauncherState& state) {
  const bool is_ipv6 = state.address.find(':') != std::string::npos;
  return fmt::format("{}:{}", is_ipv6 ? "[" + state.address + "]" : state.address,
                     state.rendezvous_port);
}

std::string how_lost(const Peer& peer) {
  if (peer.stage() == Stage::left || peer.stage() == Stage::closing) return "has left the job";
  return peer.has_ended ? "has lost its launcher" : "has fallen silent";
}

}  // namespace

HostGroup::HostGroup(const RunOptions& options, bootstrap::Settings settings,
                     std::uint16_t master_port, Journal& journal, OutputRelay& relay)
    : options_(options),
      relay_(relay),
      settings_(std::move(settings)),
      state_{.flags = common_flags(options),
             .rendezvous_port = net::Endpoint::of(rendezvous_port_).port(),
             .master_port = master_port},
      mesh_(settings_, state_, journal) {}

bool HostGroup::receive() {
  bool has_changed = mesh_.receive();
  if (state_.stage == Stage::meeting) meet();
  if (has_changed) {
    searches_ = lacks_host();
    report_changes();
  }
  search_if_needed();
  return has_changed;
}

Instant HostGroup::publish() {
  mesh_.publish();
  return std::min(mesh_.next_timer(), searches_ ? next_search_ : Instant::max());
}

void HostGroup::meet() {
  state_.address = mesh_.own_address();
  if (state_.job == 0) {
    const Peer self{.info = mesh_.self(), .state = state_, .last_heard = Clock::now()};
    auto judgement = judge_meeting(self, mesh_.peers(), options_.hosts, options_.elastic);
    if (const auto* refusal = std::get_if<Refusal>(&judgement)) {
      state_.refusal = refusal->why;
      return refuse(refusal->why, kUsageStatus);
    }
    if (const auto* entry = std::get_if<EnterJob>(&judgement)) {
      state_.job = entry->job;
      is_founder_ = !entry->founders.empty();
      if (entry->job == mesh_.self().id) state_.founders = entry->founders;
      if (is_founder_)
        state_.census = Census::of_founders(options_.first_rank(), options_.local_size);
      awaited_ = "all launchers of the job to answer";
      return mesh_.enter_job(entry->founders);
    }
    awaited_ = std::get<KeepWaiting>(judgement).what;
    if (const std::optional<std::string> denial = mesh_.rendezvous().denial()) {
      return refuse(
          fmt::format("cannot meet the other launchers at {}: {}.", settings_.rendezvous, *denial),
          1);
    }
  }

  const Clock::duration waited = Clock::now() - started_;
  const auto describe = [&] {
    const std::string& trouble = mesh_.rendezvous().trouble();
    return fmt::format("{} at {}{}", awaited_, settings_.rendezvous,
                       trouble.empty() ? "" : " (" + trouble + ")");
  };
  if (waited > options_.timeout) {
    refuse(fmt::format("waited {:g} s in vain for {}. Start one launcher on each host, all with "
                       "the same rendezvous and secret, or give a longer --timeout.",
                       seconds(options_.timeout), describe()),
           1);
  } else if (waited > kBeforeTellingOfWait && !std::exchange(has_told_of_wait_, true)) {
    relay_.say(fmt::format("waiting for {}.", describe()));
  }
}

void HostGroup::refuse(const std::string& why, int status) {
  relay_.say(why);
  refusal_ = status;
  set_stage(Stage::refused);
}

HostGroup::Role HostGroup::role() const {
  if (state_.job == 0 || refusal_) return Role::none_yet;
  // Host 0 goes first, since it hands out the faults that a founder must know of as it joins.
  const auto is_ready = [&](const Peer* peer) {
    return peer->shares_journal && (peer->info.id != state_.job || peer->stage() >= Stage::running);
  };
  if (!std::ranges::all_of(colleagues(), is_ready)) return Role::none_yet;
  return is_founder_ ? Role::founder : Role::successor;
}

void HostGroup::search_if_needed() {
  searches_ &= state_.stage <= Stage::running || state_.stage == Stage::refused;
  if (!searches_) return mesh_.rendezvous().stop_searching();
  const Instant now = Clock::now();
  if (now < next_search_) return;
  next_search_ = now + kBetweenSearches;
  try {
    mesh_.rendezvous().search(state_.stage == Stage::running && is_leader());
  } catch (const Error& error) {
    // A job that runs is not given up for a rendezvous that it may never need.
    if (state_.job == 0) throw;
    next_search_ = now + kBeforeTellingOfWait;
    relay_.say(fmt::format("a successor may not find this job: {}", error.what()));
  }
}

void HostGroup::report_changes() {
  for (const Peer& peer : mesh_.peers()) {
    if (!is_in_job(peer) || is_lost(peer) == known_lost_.contains(peer.info.id)) continue;
    const bool is_back = !known_lost_.insert(peer.info.id).second;
    if (is_back) known_lost_.erase(peer.info.id);
    if (state_.stage == Stage::meeting || state_.is_interrupted || !is_leader()) continue;
    relay_.say(fmt::format("host {} ({}) {}.", peer.info.index, peer.info.host,
                           is_back ? "answers again" : how_lost(peer)));
  }
}

bool HostGroup::is_lost(const Peer& peer) const {
  switch (peer.stage()) {
    case Stage::done:
      return false;
    case Stage::closing:
      // It has taken this launcher for lost, unless this one was done.
      return state_.stage <= Stage::running || known_lost_.contains(peer.info.id);
    case Stage::left:
    case Stage::refused:
      return true;
    default:
      return !peer.is_there();
  }
}

std::vector<const Peer*> HostGroup::colleagues() const {
  std::vector<const Peer*> found;
  for (const Peer& peer : mesh_.peers()) {
    if (is_in_job(peer) && peer.is_there() && !is_lost(peer)) found.push_back(&peer);
  }
  std::ranges::sort(found, {}, [](const Peer* peer) { return peer->info.index; });
  return found;
}

bool HostGroup::lacks_host() const {
  std::set<int> present{mesh_.self().index};
  for (const Peer* peer : colleagues()) {
    if (peer->stage() != Stage::meeting && !peer->state->is_interrupted)
      present.insert(peer->info.index);
  }
  return std::ssize(present) < options_.hosts;
}

bool HostGroup::is_leader() const {
  // Host 0 leads from the start. A successor does so only once it runs.
  const auto order = [&](const LauncherInfo& info, const LauncherState& state) {
    const bool has_started = state.stage != Stage::meeting || info.id == state.job;
    return std::tuple(!has_started, state.is_interrupted && state.stage == Stage::running,
                      info.index, info.id);
  };
  return std::ranges::none_of(mesh_.peers(), [&](const Peer& peer) {
    const bool counts = peer.is_there() || peer.stage() == Stage::closing;
    return is_in_job(peer) && peer.state && counts && !is_lost(peer) &&
           order(peer.info, *peer.state) < order(mesh_.self(), state_);
  });
}

OtherHosts HostGroup::others() const {
  OtherHosts others{.awaits_successor = lacks_host(), .is_leader = is_leader()};
  for (const Peer* peer : colleagues()) {
    if (peer->stage() <= Stage::running && peer->state) others.census.add(peer->state->census);
  }
  for (const Peer& peer : mesh_.peers()) {
    if (!is_in_job(peer) || !is_lost(peer)) continue;
    others.lost.push_back({peer.info.index, peer.info.host, how_lost(peer), peer.last_heard});
  }
  return others;
}

JobAddresses HostGroup::addresses() const {
  const LauncherState* first = &state_;
  std::vector<std::string> hosts{rendezvous_entry(state_)};
  for (const Peer& peer : mesh_.peers()) {
    if (peer.info.id == state_.job && peer.state) first = &*peer.state;
  }
  for (const Peer* peer : colleagues()) {
    if (hosts.size() > kMostOtherRendezvousHosts) break;
    if (peer->state && !peer->state->address.empty())
      hosts.push_back(rendezvous_entry(*peer->state));
  }

  JobAddresses addresses{.run_id = fmt::format("run-{:016x}", state_.job),
                         .secret = settings_.secret,
                         .founders_rendezvous = settings_.rendezvous,
                         .newcomers_rendezvous = settings_.rendezvous,
                         .master_address = first->address,
                         .master_port = first->master_port};
  // A member of any host can serve the rendezvous, so the job is not closed by the loss of those
  // that were named. A newcomer tries its own host first, which is sure not to have vanished.
  constexpr std::string_view kTcp = "tcp://";
  const std::string own_ports = fmt::format("{}", fmt::join(hosts, ","));
  if (settings_.announced) {
    addresses.founders_rendezvous =
        fmt::format("{}{},{}", kTcp, rendezvous_entry(*first), own_ports);
    addresses.newcomers_rendezvous = fmt::format("{}{}", kTcp, own_ports);
  } else if (settings_.rendezvous.starts_with(kTcp)) {
    const std::string named = settings_.rendezvous.substr(kTcp.size());
    addresses.founders_rendezvous = fmt::format("{}{},{}", kTcp, named, own_ports);
    addresses.newcomers_rendezvous = fmt::format("{}{},{}", kTcp, own_ports, named);
  }
  return addresses;
}

void HostGroup::set_census(Census census, bool has_formed) {
  state_.census = std::move(census);
  state_.has_formed = has_formed;
}

void HostGroup::set_stage(Stage stage) {
  state_.stage = stage;
  stage_since_ = Clock::now();
}

bool HostGroup::are_all_done() const {
  return std::ranges::all_of(colleagues(),
                             [](const Peer* peer) { return peer->stage() >= Stage::done; });
}

bool HostGroup::goes_on_elsewhere() const {
  return std::ranges::any_of(colleagues(), [](const Peer* peer) {
    return peer->stage() == Stage::running && !peer->state->is_interrupted &&
           peer->state->census.is_needed;
  });
}

bool HostGroup::may_exit() const {
  const Clock::duration waited = Clock::now() - stage_since_;
  if (state_.stage == Stage::refused) {
    const auto has_heard = [](const Peer& peer) {
      return peer.job != 0 || peer.stage() == Stage::refused;
    };
    const auto heard = std::ranges::count_if(mesh_.peers(), has_heard);
    return state_.refusal.empty() || waited > kRefusalLinger ||
           (heard == std::ssize(mesh_.peers()) && heard + 1 >= options_.hosts);
  }
  // One that is closing has all that this launcher has written.
  const auto is_closing = [](const Peer* peer) { return peer->stage() == Stage::closing; };
  return state_.stage != Stage::closing || waited > mesh_.silence_limit() ||
         std::ranges::all_of(colleagues(), is_closing);
}

int HostGroup::tell_outer_launcher(int status) const {
  int hosts_heard = 1;
  bool has_lost_host = false;
  for (const Peer& peer : mesh_.peers()) {
    if (!is_in_job(peer)) continue;
    has_lost_host |= is_lost(peer);
    hosts_heard += is_lost(peer) && peer.is_silent ? 0 : 1;
  }
  // A minority that has failed may have been cut off from a job that goes on.
  const bool may_be_cut_off = status != 0 && 2 * hosts_heard <= options_.hosts;
  if (state_.stage != Stage::closing || !has_lost_host || may_be_cut_off) return status;
  return end_mpirun(settings_, status);
}

}  // namespace collectives::cli::hosts
