#pragma once

#include <list>

#include "net/acceptor.hpp"
#include "net/message_link.hpp"
#include "peer.hpp"

namespace collectives::cli::hosts {

/// Sends this launcher's Updates to all that subscribe.
class Publisher {
 public:
  /// What it publishes. All of it must outlive the Publisher, and `peers` may only grow.
  struct Sources {
    const LauncherInfo& self;
    const LauncherState& state;
    const std::deque<Peer>& peers;
    const Journal& journal;
  };

  Publisher(net::EventLoop& loop, const Credentials& credentials, const Sources& sources,
            std::function<void(const LauncherInfo&)> on_subscriber);

  /// Takes subscribers there for as long as the result lives.
  [[nodiscard]] std::unique_ptr<net::Acceptor> serve(std::vector<Descriptor> listeners);

  /// Sends what has changed in the sources, or else a heartbeat if one is due.
  void publish();

 private:
  struct Subscriber {
    net::Purpose purpose;
    std::optional<net::MessageLink> link{};
    std::optional<Subscribe> request{};

    // What it has been sent.
    std::optional<std::size_t> peers{};
    std::uint64_t state_version = 0;
    std::map<LauncherId, std::uint64_t> entries{};
  };

  void add_subscriber(const net::Purpose& purpose, net::Session session);
  void on_request(Subscriber& subscriber, std::string_view message);
  void note_state();
  void send_update(Subscriber& subscriber);
  [[nodiscard]] std::vector<Excerpt> take_news(Subscriber& subscriber) const;

  net::EventLoop& loop_;
  const Credentials& credentials_;
  Sources sources_;
  std::function<void(const LauncherInfo&)> on_subscriber_;
  std::list<Subscriber> subscribers_;

  LauncherState state_;
  std::uint64_t state_version_ = 1;
  std::array<std::uint64_t, 3> published_{};  // The versions of the state, peers and own entries.
  Instant next_heartbeat_;
  net::EventLoop::Timer wake_up_;
};

}  // namespace collectives::cli::hosts
