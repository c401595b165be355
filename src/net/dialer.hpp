#pragma once

#include "net/event_loop.hpp"
#include "net/handshake.hpp"
#include "net/sockets.hpp"

namespace collectives::net {

struct DialResult {
  enum class Status {
    connected,
    unreachable,  ///< No endpoint has the listener.
    denied,       ///< There is a listener of ours, with another secret or protocol version.
    evicted,      ///< The job has gone on without this member.
  };

  Status status = Status::unreachable;
  Session session{};
  std::string reason{};
  bool lacks_route = false;  ///< To some endpoint, so a listener may be there all the same.

  /// Some endpoint has failed in a way that a fault of the network would explain. If not, each has
  /// said that the listener is not there, or wants no connection.
  bool may_pass = false;
};

/// Makes one authenticated connection, trying the endpoints in turn. It waits for as long as a
/// listener is there but silent or busy, as that of a stopped or starved process is. It also waits
/// while the other end says that its own connection is on its way, so the owner must end it when
/// that comes. A lack of descriptors throws from the loop, and the attempt is made again.
class Dialer {
 public:
  using Done = std::function<void(DialResult)>;

  /// An address that leads nowhere may swallow packets, so it gets only this long before the next
  /// one is tried.
  static constexpr std::chrono::seconds kAttemptTime{1};

  /// `done` is called once, from the loop, and may destroy the Dialer.
  Dialer(EventLoop& loop, const Key& key, std::vector<Endpoint> endpoints, const Purpose& purpose,
         Done done, Encryption encryption = Encryption::automatic, Resumption resumption = {});

  /// Whether the kernel has made a connection, whose handshake is yet to end.
  [[nodiscard]] bool is_shaking_hands() const { return socket_ && socket_->connected(); }

 private:
  /// Whether a failed attempt is worth another round.
  enum class Retry { never, a_few_times, always };

  void attempt();
  void await_challenge();
  void on_readable();
  void on_challenge(const Challenge& challenge);
  void on_answer(const Answer& answer);
  void deny(const std::string& reason);
  void on_error(int error, Retry retry);
  void hang_up();
  void on_silence(Retry retry);
  void next_endpoint(const std::string& reason, Retry retry);
  void next_round(Clock::duration pause);
  void finish(DialResult result);

  EventLoop& loop_;
  const Key& key_;
  std::vector<Endpoint> endpoints_;
  Response response_;
  Done done_;
  Encryption encryption_;

  std::size_t current_ = 0;
  int rounds_ = 0;              // That have ended with Retry::a_few_times.
  int waits_ = 0;               // For a listener that was there. Each makes the next longer.
  Retry retry_ = Retry::never;  // The most hopeful outcome of this round.
  bool has_retried_ = false;
  DialResult failure_;  // Of this round.

  std::optional<Challenge> challenge_;
  std::optional<HandshakeSocket> socket_;
  std::optional<EventLoop::Watch> watch_;
  EventLoop::Timer timer_;
};

}  // namespace collectives::net
