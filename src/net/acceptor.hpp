#pragma once

#include <list>

#include "net/event_loop.hpp"
#include "net/handshake.hpp"

namespace collectives::net {

/// Accepts connections, and hands on those that prove the secret. The others cost a bounded number
/// of descriptors for a bounded time. A lack of descriptors that they did not cause throws from the
/// loop.
class Acceptor {
 public:
  using Decide = std::function<HandshakeStatus(const Purpose&)>;
  using Deliver = std::function<void(const Purpose&, Session)>;

  Acceptor(EventLoop& loop, const Key& key, std::vector<Descriptor> listeners, Decide decide,
           Deliver deliver, Encryption encryption = Encryption::automatic);

  /// Makes room for that many peers to be in their handshakes at once, however slow they are.
  void expect(int peers) { peers_ = static_cast<std::size_t>(peers); }

 private:
  struct Handshake {
    Handshake(EventLoop& loop, Descriptor accepted) : socket(std::move(accepted)), timer(loop) {}

    Instant since = Clock::now();
    Challenge challenge{.nonce = random_digest()};
    HandshakeSocket socket;
    std::optional<EventLoop::Watch> watch;
    EventLoop::Timer timer;
  };
  using Handshakes = std::list<Handshake>;

  void listen();
  void pause();
  void accept(const Descriptor& listener);
  [[nodiscard]] bool is_full() const;
  bool accept_one(const Descriptor& listener);
  void make_room();
  void on_readable(Handshakes::iterator handshake);

  EventLoop& loop_;
  const Key& key_;
  std::vector<Descriptor> listeners_;
  Decide decide_;
  Deliver deliver_;
  Encryption encryption_;
  std::size_t peers_ = 0;
  std::list<EventLoop::Watch> watches_;
  EventLoop::Timer resume_;
  Handshakes handshakes_;  // The oldest first.
};

}  // namespace collectives::net
