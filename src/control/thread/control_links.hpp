#pragma once

#include "control/protocol/connection.hpp"
#include "control/protocol/messages.hpp"
#include "control/thread/connection_broker.hpp"
#include "control/thread/death_watcher.hpp"
#include "net/message_link.hpp"

namespace collectives::control {

/// The control thread's own sockets, and the liveness pages that members on one host show each
/// other. A member always has links to its neighbours and to all on its host, and makes others as
/// needed. One within a host is a Unix socket, and one between hosts a resumable stream.
class ControlLinks {
 public:
  struct Handlers {
    std::function<void(MemberId from, ControlMessage)> on_message;
    std::function<void(MemberId peer, const std::string& reason)> on_lost;

    /// A member has refused this one as a former member.
    std::function<void(MemberId peer)> on_refused;

    ConnectionBroker::Describe describe;
    StreamTable::Handlers streams;
  };

  ControlLinks(net::EventLoop& loop, Credentials credentials, std::shared_ptr<const Roster> roster,
               MemberId self, Milliseconds heartbeat_timeout, Handlers handlers);
  ControlLinks(const ControlLinks&) = delete;
  ControlLinks& operator=(const ControlLinks&) = delete;
  ~ControlLinks() { loop_.count_events_in(nullptr); }

  /// On the thread that is to vote, before all else.
  void start();

  /// Null once closed.
  [[nodiscard]] ConnectionBroker* broker() {
    return broker_ && !closing_deadline_ ? &*broker_ : nullptr;
  }

  void record(const ExitNotice& exit_notice);
  void send(MemberId to, const ControlMessage& message);
  void flood(const ControlMessage& message);
  void set_roster(std::shared_ptr<const Roster> roster, const Decision& cause);

  /// Reports as heard each member of this host whose control thread has run since the last call. On
  /// crowded cores its answer to a Ping may be queued for longer than the time-out.
  void report_activity();

  /// A member whose link has neither been made nor lost yet.
  [[nodiscard]] std::optional<MemberId> find_silent() const;

  /// Delivers what has been sent, for a short while, and then neither makes nor takes connections.
  void start_closing();

  /// To be called in each turn of the loop. Returns whether that is over.
  bool finish_closing();

 private:
  struct Link {
    enum class State { dialling, greeting, open, lost };

    State state = State::dialling;
    std::optional<net::MessageLink> link;               // Within this host,
    std::optional<Connection> remote;                   // or else.
    std::vector<ControlMessage> unsent;                 // While dialling.
    std::shared_ptr<const LivenessPage> liveness_page;  // Until it has been read.
    std::uint32_t activity = 0;                         // The liveness page's, when last seen.
  };

  static void send_over(Link& link, const ControlMessage& message);
  void dial(MemberId peer);
  void dial_peers();
  void on_connected(MemberId peer, Descriptor socket);
  void open_remote(MemberId peer);
  void on_remote_ready(MemberId peer, const net::Reconnector& stream);
  void on_bytes(MemberId peer, std::string_view bytes);
  void on_lost(MemberId peer, const std::string& reason);
  void read_liveness_page(MemberId peer);
  void read_liveness_pages();
  void watch_next_member();

  net::EventLoop& loop_;
  std::shared_ptr<const Roster> roster_;
  MemberId self_;
  Handlers handlers_;
  std::unique_ptr<LivenessPage> liveness_page_ = LivenessPage::create();
  std::optional<ConnectionBroker> broker_;
  std::map<MemberId, Link> links_;
  std::optional<Instant> closing_deadline_;
  DeathWatcher death_watcher_;
};

}  // namespace collectives::control
