#include "launcher_mesh.hpp"

#include <unistd.h>

#include "base/host.hpp"

namespace collectives::cli::hosts {
namespace {

/// Stands for the members' heartbeat_timeout until one has joined, which a program that does not
/// use the library never does.
constexpr Milliseconds kUnknownHeartbeatTimeout{60'000};

/// An outage begins up to a heartbeat after the last message, and dialling again takes time too.
constexpr Milliseconds kTimeToReconnect{2500};

}  // namespace

LauncherMesh::LauncherMesh(const bootstrap::Settings& settings, const LauncherState& state,
                           Journal& journal)
    : state_(state),
      journal_(journal),
      credentials_{net::Key(settings.secret), settings.encryption},
      self_{journal.self(), settings.rank, host_name(), getpid(), {}},
      publisher_(loop_, credentials_, {self_, state, peers_, journal},
                 [this](const LauncherInfo& info) {
                   if (info.id == self_.id) return;
                   Peer& peer = find_or_add({info});
                   has_changed_ |= std::exchange(peer.has_ended, false);
                   subscribe_to(peer);
                 }),
      rendezvous_(loop_, credentials_, settings, publisher_,
                  {[this] { return Subscribe{self_}; },
                   [this](const Update& update) { learn_of_launchers(update); }}) {
  net::Listeners listeners = net::open_listeners(rendezvous_.reachability());
  self_.contact = std::move(listeners.contact);
  acceptor_ = publisher_.serve(std::move(listeners.sockets));
}

bool LauncherMesh::receive() {
  // Time in which this launcher did not listen does not count against the others.
  const Instant now = Clock::now();
  if (const Clock::duration gap = now - std::exchange(last_turn_, now);
      gap > 2 * kHeartbeatInterval) {
    for (Peer& peer : peers_) {
      if (peer.is_there()) peer.last_heard += gap;
    }
  }
  loop_.run_ready();
  std::erase_if(subscriptions_, [&](const auto& each) { return by_id_[each.first]->has_ended; });
  find_silent();
  return std::exchange(has_changed_, false);
}

void LauncherMesh::find_silent() {
  heartbeat_timeout_ms_ = std::max(heartbeat_timeout_ms_, state_.census.heartbeat_timeout_ms);
  const Instant limit = Clock::now() - silence_limit();
  for (Peer& peer : peers_) {
    const bool is_silent = !peer.has_ended && peer.last_heard < limit;
    has_changed_ |= std::exchange(peer.is_silent, is_silent) != is_silent;
  }
}

Milliseconds LauncherMesh::silence_limit() const {
  const Milliseconds given(heartbeat_timeout_ms_);
  return (given.count() > 0 ? given : kUnknownHeartbeatTimeout) + kTimeToReconnect;
}

void LauncherMesh::enter_job(std::span<const LauncherId> founders) {
  for (Peer& peer : peers_) {
    if (std::ranges::count(founders, peer.info.id) != 0) peer.job = state_.job;
  }
  for (auto& [id, subscription] : subscriptions_) subscription.renew();
}

std::string LauncherMesh::own_address() const {
  for (const auto& [id, subscription] : subscriptions_) {
    const std::optional<net::Endpoint>& own = subscription.own_endpoint();
    if (own && !own->is_loopback()) return own->address();
  }
  return self_.contact.local_address;
}

Peer& LauncherMesh::find_or_add(const Introduction& introduction) {
  Peer*& known = by_id_[introduction.info.id];
  if (known == nullptr) {
    const Instant last_heard = Clock::now() - std::chrono::nanoseconds(introduction.silence_ns);
    known = &peers_.emplace_back(Peer{
        .info = introduction.info, .last_heard = last_heard, .has_ended = introduction.has_ended});
    has_changed_ = true;
  }
  if (known->job == 0 && introduction.job != 0) {
    known->job = introduction.job;
    has_changed_ = true;
  }
  return *known;
}

void LauncherMesh::subscribe_to(Peer& peer) {
  if (peer.has_ended || subscriptions_.contains(peer.info.id)) return;
  const auto on_failure = [this, &peer](const net::DialResult& result) {
    if (result.may_pass) return;
    peer.has_ended = true;
    has_changed_ = true;
  };
  subscriptions_.try_emplace(
      peer.info.id, loop_, credentials_,
      net::endpoints_of(peer.info.contact, SocketKind::network, self_.contact.domain), peer.info.id,
      Subscription::Handlers{[this] { return request(); },
                             [this, &peer](const Update& update) { on_update(peer, update); },
                             on_failure});
}

Subscribe LauncherMesh::request() const {
  Subscribe request{self_, state_.job};
  for (const auto& [author, entries] : journal_.entries()) {
    request.held.push_back({author, entries.size()});
  }
  return request;
}

void LauncherMesh::on_update(Peer& peer, const Update& update) {
  peer.last_heard = Clock::now();
  learn_of_launchers(update);
  if (update.state) {
    peer.state = update.state;
    if (peer.state->job != 0) peer.job = peer.state->job;
    heartbeat_timeout_ms_ =
        std::max(heartbeat_timeout_ms_, peer.state->census.heartbeat_timeout_ms);
    has_changed_ = true;
  }
  if (!update.journal) return;
  has_changed_ |= !std::exchange(peer.shares_journal, true);
  for (const Excerpt& excerpt : *update.journal) journal_.copy(excerpt);
}

void LauncherMesh::learn_of_launchers(const Update& update) {
  for (const Introduction& introduction : update.launchers) {
    if (introduction.info.id != self_.id) subscribe_to(find_or_add(introduction));
  }
}

}  // namespace collectives::cli::hosts
