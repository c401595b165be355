#pragma once

#include "net/dialer.hpp"
#include "net/resumable_stream.hpp"

namespace collectives::net {

/// How long a connection between hosts is dialled in vain before it counts as broken. The failure
/// detector has found a silent member by then.
inline Clock::duration time_to_reconnect(Clock::duration heartbeat_timeout) {
  return heartbeat_timeout * 3 / 2;
}

/// Keeps one ResumableStream connected, from an event loop. It dials again when the connection
/// breaks, and also when it stalls, since TCP's own tries may come long after an outage has ended.
/// Either end may dial. Both keep the connection with the highest attempt, and so agree on one.
///
/// It lives in a shared_ptr, and a handler may drop that. Its end ends the stream.
class Reconnector : public std::enable_shared_from_this<Reconnector> {
 public:
  /// What a dial takes.
  struct Route {
    Key key;
    Encryption encryption = Encryption::automatic;
    Purpose purpose{};
    std::uint64_t stream = 0;  ///< See Resumption.

    /// With none, only the peer can make the connection again, and has a second to do so.
    std::function<std::vector<Endpoint>()> endpoints = [] { return std::vector<Endpoint>(); };
  };

  struct Handlers {
    std::function<void()> on_heard = [] {};  ///< At most once in each tick.
    std::function<void()> on_damaged = [] {};
    std::function<void(const std::string& cause)> on_resumed = [](const std::string&) {};
    std::function<void()> on_ended = [] {};
  };

  /// A stream that is waited for outlasts an outage of half as long again as `timeout`.
  static std::shared_ptr<Reconnector> make(EventLoop& loop, Route route, Milliseconds timeout,
                                           Handlers handlers);

  /// Only for make().
  Reconnector(EventLoop& loop, Route route, Milliseconds timeout, Handlers handlers);
  Reconnector(const Reconnector&) = delete;
  Reconnector& operator=(const Reconnector&) = delete;
  ~Reconnector();

  [[nodiscard]] const std::shared_ptr<ResumableStream>& stream() const { return stream_; }
  [[nodiscard]] bool has_connected() const { return has_connected_; }
  [[nodiscard]] bool has_ended() const { return has_ended_; }

  /// Whether it has ended because the job has gone on without this member.
  [[nodiscard]] bool was_evicted() const { return was_evicted_; }

  /// Dials, unless there is a connection or one is on its way.
  void connect();

  /// Takes a connection that this end has made or accepted, unless it has a later one.
  void adopt(Session session, Role role);

  /// For an owner that lives on the loop: `on_ready` is called whenever it may be able to go on.
  void attend(EventLoop::Handler on_ready);
  void detach() noexcept { on_ready_ = nullptr; }

  /// Such an owner has written more than the kernel had room for.
  void await_room();

  void end(const std::string& reason);

 private:
  using Order = std::pair<std::uint64_t, MemberId>;  // The attempt, and who has dialled.

  struct Attempt {
    Order order;
    std::optional<Dialer> dialer;
    Instant since;

    [[nodiscard]] bool is_shaking_hands() const { return dialer && dialer->is_shaking_hands(); }
  };

  [[nodiscard]] std::vector<Endpoint> endpoints() const;
  [[nodiscard]] bool is_shaking_hands() const;
  void dial(Attempt& attempt, std::vector<Endpoint> endpoints);
  void on_dialled(Attempt& attempt, DialResult result, bool has_tried_all);
  void serve(ResumableStream::Visit visit = ResumableStream::Visit::prompted);
  void on_interrupted();
  void watch_socket();
  void schedule_tick();
  void tick();
  void hasten(const std::vector<Endpoint>& ways);
  void tell_owner();

  EventLoop& loop_;
  Route route_;
  Clock::duration timeout_;
  Clock::duration interval_;  // Between ticks.
  Handlers handlers_;
  EventLoop::Handler on_ready_;
  std::shared_ptr<ResumableStream> stream_ = std::make_shared<ResumableStream>();

  ResumableStream::Status status_;
  ResumableStream::Status at_last_tick_;
  bool has_connected_ = false;
  bool has_ended_ = false;
  bool was_evicted_ = false;

  // The connection.
  int socket_ = -1;
  Order order_{};
  std::string peer_address_;
  std::optional<EventLoop::Watch> watch_;

  // Its troubles.
  std::string interruption_;  // Of the last, until the stream has resumed.
  std::string failure_;       // Of the last dial, until one succeeds.
  int stalled_ticks_ = 0;
  int fruitless_ = 0;  // Connections that have failed since the last tick, or any progress.
  std::uint64_t progress_when_interrupted_ = 0;
  Clock::duration trouble_{};

  // The first waits as long as a slow path takes. The second starts anew in each tick, and so finds
  // the moment at which an outage ends.
  std::uint64_t attempts_ = 0;
  Attempt patient_;
  Attempt eager_;
  EventLoop::Timer timer_;
};

}  // namespace collectives::net
