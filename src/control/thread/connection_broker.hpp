#pragma once

#include <map>

#include "base/recent_map.hpp"
#include "bootstrap/inquiry.hpp"
#include "control/thread/stream_table.hpp"
#include "net/acceptor.hpp"

namespace collectives::control {

/// What a member needs to reach the others, and to be reached by them.
struct Credentials {
  std::string secret;
  net::Digest job{};  ///< Differs from that of every other job.
  std::vector<Descriptor> listeners;
  Encryption encryption = Encryption::automatic;
};

/// Makes the connections between this member and others, when they are first wanted. Either end may
/// ask first; if both dial, the lower id's connection wins. Those that carry resumable
/// streams go to its StreamTable. It lives on the event loop.
class ConnectionBroker {
 public:
  using Connected = std::function<void(net::DialResult)>;
  /// This member's reply to an inquirer.
  using Describe = std::function<std::string()>;

  struct Handlers {
    /// A peer has opened a control link, from this host or from another.
    std::function<void(MemberId peer, Descriptor socket)> on_local_link{};
    std::function<void(MemberId peer)> on_remote_link{};

    Describe describe{};  ///< Without it, inquirers are refused.
    StreamTable::Handlers streams{};
  };

  ConnectionBroker(net::EventLoop& loop, Credentials credentials,
                   std::shared_ptr<const Roster> roster, MemberId self,
                   Milliseconds heartbeat_timeout, Handlers handlers);

  /// Until then, newcomers that are referred to this member are refused.
  void hand_newcomers_to(std::function<void(net::Session)> taker) {
    take_newcomer_ = std::move(taker);
  }

  /// Until then, requests to drain this member are refused. Those who have made one wait for
  /// answer_drain_requests().
  void hand_drain_requests_to(std::function<void()> taker) {
    take_drain_request_ = std::move(taker);
  }
  void answer_drain_requests() { inquiries_.reply_to_held(handlers_.describe()); }

  /// At most once for each connection. A connection that the peer has made already is handed over
  /// at once. A peer on another host is dialled for as long as a stream would wait for it.
  void connect(const ConnectionId& connection, SocketKind kind, Connected connected);

  /// At most once for each. Null if the group has changed.
  std::shared_ptr<net::Reconnector> claim_stream(const ConnectionId& connection);
  [[nodiscard]] StreamTable& streams() { return streams_; }

  /// Drops the group's unclaimed connections and pending requests, and refuses later ones. See
  /// StreamTable::retire() for `must_deliver`.
  void close_group(std::uint64_t group, bool must_deliver = false);

  /// Does the same for former members. Those that `left` in good order may have sent something that
  /// is yet to be asked for, so their unclaimed connections stay.
  void set_roster(std::shared_ptr<const Roster> roster, const std::set<MemberId>& left);

 private:
  struct Entry {
    std::unique_ptr<net::Dialer> dial;
    std::optional<net::EventLoop::Timer> pause;  // Before the next dial.
    Instant redials_until;
    SocketKind kind = SocketKind::local;
    Connected connected;
    Descriptor unclaimed;
    bool established = false;
  };

  [[nodiscard]] net::HandshakeStatus decide(const net::Purpose& purpose) const;
  [[nodiscard]] bool may_connect(const ConnectionId& connection) const;
  [[nodiscard]] bool is_inquiry(const net::Purpose& purpose) const;
  void on_accepted(const net::Purpose& purpose, net::Session session);
  void dial(const ConnectionId& connection, Entry& entry);
  void on_dialled(const ConnectionId& connection, net::DialResult result);
  void establish(const ConnectionId& connection, Descriptor socket);

  net::EventLoop& loop_;
  net::Key key_;
  net::Digest job_;
  std::shared_ptr<const Roster> roster_;
  MemberId self_;
  Encryption encryption_;
  Milliseconds heartbeat_timeout_;
  Handlers handlers_;
  std::function<void(net::Session)> take_newcomer_;
  std::function<void()> take_drain_request_;
  bootstrap::InquiryServer inquiries_;
  std::map<ConnectionId, Entry> entries_;
  RecentMap<bool> closed_groups_;
  StreamTable streams_;
  net::Acceptor acceptor_;
};

}  // namespace collectives::control
