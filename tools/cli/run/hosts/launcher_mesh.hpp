#pragma once

#include "launcher_rendezvous.hpp"

namespace collectives::cli::hosts {

/// Keeps this launcher in touch with every other that it hears of: it publishes its state and its
/// journal, copies theirs, and notices those that fall silent or end. It runs on the caller's
/// thread, inside the caller's poll().
class LauncherMesh {
 public:
  /// The rank in `settings` is the index of this host. `state` must outlive it.
  LauncherMesh(const bootstrap::Settings& settings, const LauncherState& state, Journal& journal);

  [[nodiscard]] int descriptor() const { return loop_.descriptor(); }
  [[nodiscard]] Instant next_timer() const { return loop_.next_timer(); }

  /// Takes what has come. Returns whether anything but a heartbeat has changed in peers().
  bool receive();

  void publish() { publisher_.publish(); }

  /// For after this launcher has entered a job. Those `founders` are in it too.
  void enter_job(std::span<const LauncherId> founders);

  [[nodiscard]] const LauncherInfo& self() const { return self_; }
  [[nodiscard]] const std::deque<Peer>& peers() const { return peers_; }
  [[nodiscard]] LauncherRendezvous& rendezvous() { return rendezvous_; }

  /// This host's address on the way to the others. It is loopback only if they are all here.
  [[nodiscard]] std::string own_address() const;

  /// For how long a launcher may be silent.
  [[nodiscard]] Milliseconds silence_limit() const;

 private:
  Peer& find_or_add(const Introduction& introduction);
  void subscribe_to(Peer& peer);
  [[nodiscard]] Subscribe request() const;
  void on_update(Peer& peer, const Update& update);
  void learn_of_launchers(const Update& update);
  void find_silent();

  const LauncherState& state_;
  Journal& journal_;
  net::EventLoop loop_;
  Credentials credentials_;
  LauncherInfo self_;
  std::deque<Peer> peers_;
  std::map<LauncherId, Peer*> by_id_;
  std::map<LauncherId, Subscription> subscriptions_;
  Publisher publisher_;
  LauncherRendezvous rendezvous_;
  std::unique_ptr<net::Acceptor> acceptor_;

  std::int64_t heartbeat_timeout_ms_ = 0;  // The longest that any member has given.
  Instant last_turn_ = Clock::now();
  bool has_changed_ = false;
};

}  // namespace collectives::cli::hosts
