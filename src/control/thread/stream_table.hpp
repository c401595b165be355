#pragma once

#include "control/state/roster.hpp"
#include "control/thread/connection_id.hpp"
#include "net/reconnector.hpp"

namespace collectives::control {

/// The resumable streams between this member and others. One begins when either end first wants it,
/// and stays until it has delivered what its owner has written. It lives on the event loop.
class StreamTable {
 public:
  struct Handlers {
    /// Something has come that only a living process sends.
    std::function<void(MemberId peer)> on_heard = [](MemberId) {};
    std::function<void(MemberId peer)> on_damaged = [](MemberId) {};
    std::function<void(MemberId peer, const std::string& cause)> on_resumed =
        [](MemberId, const std::string&) {};
  };

  /// `route` has the job, and this member as the one that dials.
  StreamTable(net::EventLoop& loop, net::Reconnector::Route route,
              std::shared_ptr<const Roster> roster, Milliseconds timeout, Handlers handlers);

  /// Null if there is none.
  [[nodiscard]] const net::Reconnector* find(const ConnectionId& id) const;

  /// For its owner. It is connected from now on.
  std::shared_ptr<net::Reconnector> claim(const ConnectionId& id);

  void accept(const ConnectionId& id, net::Session session);

  /// Closes the group's streams that no one has claimed, and forgets all of them as they end.
  /// `must_deliver` says whether peers may yet ask for what was written.
  void retire(std::uint64_t group, bool must_deliver);

  /// Ends the streams of former members. What came from those that `left` can still be claimed.
  void set_roster(std::shared_ptr<const Roster> roster, const std::set<MemberId>& left);

  /// For a member that is about to leave: closes the streams that must deliver, and returns whether
  /// they have.
  bool finish_deliveries();

  [[nodiscard]] bool have_control_links_ended() const;

 private:
  struct Entry {
    std::shared_ptr<net::Reconnector> reconnector;
    bool is_claimed = false;
    bool is_retired = false;
    bool must_deliver = false;
  };

  Entry& entry_for(const ConnectionId& id);
  [[nodiscard]] std::vector<net::Endpoint> endpoints_of(MemberId peer) const;
  void forget_soon();

  net::EventLoop& loop_;
  net::Reconnector::Route route_;
  std::shared_ptr<const Roster> roster_;
  Milliseconds timeout_;
  Handlers handlers_;
  std::map<ConnectionId, Entry> entries_;
  net::EventLoop::Timer forgetting_;
};

}  // namespace collectives::control
