// One channel's connection with one peer: an endpoint, and the library's socket beside it.
//
// The socket brings the peer's address and key, and its end shows that the peer has gone. It also
// carries short messages until the peer first uses the channel, which such sends must not wait for.
// If the network resets it later, the link goes on, and reports say what the socket would have.
//
// UCX 1.13 aborts if an endpoint fails or closes while its reply to the peer's request to connect
// is still queued, unless it has made such a request itself. So a worker never meets a peer's
// request without an endpoint that has: it is paused from giving out its address until it has the
// peer's, and the endpoint is closed early only once the request is known to have been handled.
#pragma once

#include <poll.h>

#include <chrono>

#include "library.hpp"
#include "oob_socket.hpp"
#include "receive_queue.hpp"
#include "send_queue.hpp"

namespace collectives::ucx {

using Clock = std::chrono::steady_clock;

/// What the links of one channel share.
struct LinkCommons {
  const Library& library;
  Peer self;
  bool has_trials;
  BufferPool buffers{};
  bool may_unblock = false;     ///< Set whenever a blocked operation might go on.
  bool may_be_lending = false;  ///< Set whenever a link starts to be.
};

/// How far a link has come in showing that it works. In a trial, the first message in each
/// direction is the link's own, and is long enough to be read over every rail.
struct Trial {
  enum class State {
    running,
    overdue,  ///< It may still pass.
    passed,
    failed,
    abandoned,  ///< The peer has gone, which says nothing of the fabric.
  };

  State state = State::running;
  std::string reason{};  ///< Why it is overdue, or has failed.
};

class Link {
 public:
  Link(Worker& worker, LinkCommons& commons, Descriptor socket);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  // As those of Channel.
  Progress send(const Outgoing& message);
  Progress flush();
  Progress peek(Envelope& envelope, const std::byte*& data);
  Progress receive(const Incoming& into, Envelope& found);
  void release();
  Progress read_ahead();

  /// Moves the trial on. Nothing may be sent before it has passed.
  Trial run_trial();

  /// Starts to read the messages that wait at the peer, for which no one has asked yet.
  bool fetch_ahead() { return may_fetch() && received_.fetch_ahead(); }

  [[nodiscard]] bool waits_to_be_read() const { return sending_ == Manner::in_place; }

  /// Whether the peer may be reading a caller's buffer, and will then need a confirmation.
  [[nodiscard]] bool is_lending() const { return sent_.is_lending(); }

  /// Takes an active message that claims to be the peer's. Returns whether it keeps `data`.
  bool take(const Header& header, const void* data, std::size_t bytes, Payload payload);

  /// Acts on the operations that have ended.
  void settle();

  /// Reads and writes the socket, at the cost of a system call.
  void progress_socket();
  [[nodiscard]] pollfd socket_events() const;
  [[nodiscard]] bool expects_hello() const { return expects_hello_; }

  /// Why an operation can never go on; empty if it may.
  [[nodiscard]] std::string fault(Direction direction) const;

  /// Says goodbye; or, if UCX holds a caller's buffer, disconnects to get it back.
  void close();
  [[nodiscard]] bool holds_callers_memory() const;

  /// After close(): whether the peer has yet to say that it needs nothing more of this end.
  [[nodiscard]] bool awaits_answer() const;
  [[nodiscard]] bool may_owe_messages() const {
    return awaits_answer() && sent_.credited() < sent_.started();
  }

  /// Cancels all operations. They end as the worker progresses; or, if the link was never
  /// connected, with the worker.
  void disconnect();
  [[nodiscard]] bool is_cancelling() const;
  [[nodiscard]] bool has_failed_to_read() const { return received_.error() != UCS_OK; }

  /// Lets go of the operations that have not ended, since the worker is about to go.
  void abandon();

 private:
  [[nodiscard]] bool is_usable() const { return !peers_last_ && !oob_.has_hung_up(); }
  /// Until then UCX gets no buffer of a caller, since it could not be made to give it back.
  [[nodiscard]] bool is_connected() const { return endpoint_ != nullptr && has_heard_; }
  /// A peer that has said goodbye keeps its copies until this end hangs up.
  [[nodiscard]] bool may_fetch() const { return !closed_ && !oob_.has_hung_up(); }
  [[nodiscard]] bool awaits_trial_message() const {
    return commons_.has_trials && received_.released() == 0;
  }

  bool start_send(const Outgoing& message);
  [[nodiscard]] Manner manner_for(const Outgoing& message) const;
  Header make_header(Header::Kind kind, std::uint64_t stamp);
  void send_report();
  void exchange_trial_messages();
  bool look_for_message();
  void progress_until_ready();
  void take_frame(const OobSocket::Received& received);
  void take_goodbye(std::uint64_t sent, std::uint64_t released);
  void take_end_of_socket();
  void connect(std::span<const std::byte> address);
  void stop_expecting_hello();
  void hang_up();
  void fail(std::string reason);
  void fail(std::string_view action, ucs_status_t status);

  Worker& worker_;
  LinkCommons& commons_;
  OobSocket oob_;
  std::uint64_t key_;
  std::uint64_t peers_key_ = 0;
  ucp_ep_h endpoint_ = nullptr;
  Clock::time_point connecting_since_;
  Operation disconnection_;
  std::string fault_;
  bool expects_hello_ = false;  // The worker is paused meanwhile.
  bool has_heard_ = false;      // Through UCX, which has then connected both ends.
  bool shares_kernel_ = false;
  bool closed_ = false;
  bool said_goodbye_ = false;
  bool peer_hung_up_ = false;
  std::optional<std::uint64_t> peers_last_;  // From its goodbye: how many it has sent in all.

  SendQueue sent_;
  std::optional<Manner> sending_;  // Of the send that the caller is repeating.
  bool send_needs_endpoint_ = false;
  std::uint8_t by_socket_ = 0;

  ReceiveQueue received_;
  std::uint8_t peers_by_socket_ = 0;  // As far as is known.
  bool peer_uses_ucx_ = false;        // That count is then final.
  Operation report_;
  Header report_header_;  // UCX reads a header until its operation ends.
  bool report_is_due_ = false;
  std::size_t unreported_messages_ = 0;
  std::size_t unreported_bytes_ = 0;
};

}  // namespace collectives::ucx
