// The ways in which founders learn each other's MemberInfo, and newcomers find a member.
#pragma once

#include <collectives/options.hpp>

#include "base/log.hpp"
#include "bootstrap/claim_thread.hpp"
#include "bootstrap/rendezvous_server.hpp"
#include "bootstrap/settings.hpp"
#include "net/dialer.hpp"

namespace collectives::bootstrap {

/// What a founder has once all have met.
struct RendezvousResult {
  std::string secret;
  std::vector<Descriptor> listeners;
  std::vector<control::MemberInfo> infos;  ///< By rank.
};

/// A member's presence at a rendezvous, which lasts as long as its job. It serves the others there
/// if it came first, or has taken over.
class Rendezvous {
 public:
  /// `settings` must have a rendezvous and a secret.
  Rendezvous(net::EventLoop& loop, const Settings& settings, const Log& log);

  /// Runs the loop until all have met. Throws `bootstrap` if they don't within `timeout`.
  RendezvousResult meet(control::MemberInfo info, Milliseconds timeout);

  /// Those for whom the last meet() has waited in vain, if that is why it threw.
  [[nodiscard]] const std::vector<MemberId>& absent_ranks() const { return absent_ranks_; }

  /// For a newcomer: runs the loop until it is connected to the member that serves the rendezvous.
  /// Returns nothing at the deadline, and throws `bootstrap` once no one has served for `timeout`.
  net::Session call_to_join(Milliseconds timeout, Instant deadline);

  /// Where a member that has met here can be reached.
  net::Listeners open_own_listeners();

  /// For a newcomer that has been referred to a member. Returns nothing if that does not answer.
  net::Session call_member(const Contact& contact, const net::Purpose& purpose, Instant deadline);

  [[nodiscard]] const net::Key& key() const { return key_; }
  [[nodiscard]] Encryption encryption() const { return encryption_; }

  /// `taker` gets those who have come before the job formed too.
  void hand_newcomers_to(RendezvousServer::OnNewcomer taker);

  /// Whom inquirers are sent to, if this member serves.
  void set_roster(const net::Digest& job, std::shared_ptr<const control::Roster> roster);

  /// After the job has lost a member, which may have been the server. The first member of each
  /// host goes on trying to take over, and the first of all `leads_job`.
  void tend(bool leads_job);

  /// For a member that will let no one in any more. Like tend(), it waits for nothing.
  void withdraw();

  /// The same once the control thread has ended. The next job can meet here when it returns.
  void leave();

 private:
  struct Failure {
    Error error;
    bool refused = false;  ///< By a server of ours, rather than for the lack of one.
  };

  /// One attempt, from finding the server to its reply.
  std::variant<std::vector<control::MemberInfo>, Failure> attempt(RendezvousRequest& request,
                                                                  Instant deadline);
  void serve(std::vector<Descriptor> listeners);
  void on_newcomer(net::Session session);
  void await_server(const std::function<bool()>& answered,
                    const std::vector<net::Endpoint>& endpoints, Instant deadline);
  bool awaits_names();
  std::optional<net::DialResult> dial(const std::vector<net::Endpoint>& endpoints,
                                      const net::Purpose& purpose, Instant deadline);
  void serve_claim();
  [[nodiscard]] std::string explain_denial(const std::string& reason) const;
  [[nodiscard]] Failure cannot_meet(const std::string& reason, bool refused = false) const;

  net::EventLoop& loop_;
  const Log& log_;
  std::string address_;
  std::string secret_;
  std::string key_file_;
  net::Key key_;
  Encryption encryption_;
  std::vector<std::unique_ptr<RendezvousPoint>> points_;  // Founders meet at the first.
  std::vector<Descriptor> listeners_;
  std::vector<MemberId> absent_ranks_;
  net::Digest job_{};
  std::shared_ptr<const control::Roster> roster_;  // Null until the job has formed.
  std::vector<net::Session> early_newcomers_;
  RendezvousServer::OnNewcomer take_newcomer_;
  ClaimThread claim_thread_;
  std::optional<RendezvousServer> server_;
  std::optional<net::MessageLink> link_;
  std::optional<std::string> reply_;
  bool link_closed_ = false;
};

/// Meets through the caller's own exchange. Without a secret in `settings`, the ranks agree on one.
RendezvousResult meet_by_all_gather(const AllGather& all_gather, const Settings& settings,
                                    control::MemberInfo info);

}  // namespace collectives::bootstrap
