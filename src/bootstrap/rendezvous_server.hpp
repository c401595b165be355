#pragma once

#include <list>
#include <set>
#include <variant>

#include "bootstrap/inquiry.hpp"
#include "control/state/roster.hpp"
#include "net/acceptor.hpp"
#include "net/message_link.hpp"

namespace collectives::bootstrap {

/// A founder's one message to the server.
struct RendezvousRequest {
  control::MemberInfo info;
  std::int64_t remaining_ms = 0;  ///< How much longer it will wait.
  std::int64_t timeout_ms = 0;    ///< How long it will have waited by then.
  std::string failure{};          ///< Why it cannot take part, if it has come only to say so.

  static auto fields(auto& self) {
    return std::tie(self.info, self.remaining_ms, self.timeout_ms, self.failure);
  }
};

/// How long a process that has failed looks for the server, and for how long the server then tells
/// others of the failure.
inline constexpr Milliseconds kFailureNoticeTime{2000};

struct Refusal {
  std::string message;
  std::vector<MemberId> culprits;
  bool may_pass = false;        ///< The job that is in the way may be about to end.
  bool is_for_absence = false;  ///< The culprits are all the ranks that have not come.

  static auto fields(auto& self) {
    return std::tie(self.message, self.culprits, self.may_pass, self.is_for_absence);
  }
};

/// The server's one reply: every rank's MemberInfo, or why there is no job.
using RendezvousReply = std::variant<std::vector<control::MemberInfo>, Refusal>;

/// Gathers requests until they make a job, then starts again, so that processes may meet many times
/// in one place. Members stay connected while their job lasts, which is how a latecomer is told
/// from the first process of the next job. Newcomers are handed on.
class RendezvousServer {
 public:
  /// The job of the process that serves, for inquirers. Empty until that has formed.
  using ListMembers = std::function<std::optional<Directory>()>;
  using OnNewcomer = std::function<void(net::Session)>;

  RendezvousServer(net::EventLoop& loop, const net::Key& key, std::vector<Descriptor> listeners,
                   OnNewcomer on_newcomer, ListMembers list_members = {},
                   Encryption encryption = Encryption::automatic);
  RendezvousServer(const RendezvousServer&) = delete;
  RendezvousServer& operator=(const RendezvousServer&) = delete;
  ~RendezvousServer();

 private:
  struct Client {
    enum class State { silent, waiting, admitted, refused };

    explicit Client(net::EventLoop& loop) : absence(loop) {}

    State state = State::silent;
    control::MemberInfo info;
    std::optional<net::MessageLink> link;  ///< Empty while one that waits is connecting again.
    net::EventLoop::Timer absence;
  };
  using Clients = std::list<Client>;

  [[nodiscard]] Listing listing() const;
  [[nodiscard]] std::vector<MemberId> absent_ranks() const;
  void add_client(net::Session session);
  void on_request(Client& client, const RendezvousRequest& request);
  bool take_back(Client& client);
  void on_closed(Clients::iterator client);
  void dismiss(Clients::iterator client);
  [[nodiscard]] std::optional<Refusal> check_latecomer(const control::MemberInfo& info) const;
  void admit_all();
  void fail_soon(const Error& error, Clock::duration linger);
  void fail_for_absence(std::int64_t timeout_ms);
  void end_meeting(const RendezvousReply& reply);

  net::EventLoop& loop_;
  ListMembers list_members_;
  InquiryServer inquiries_;
  Clients clients_;
  std::set<std::string> past_members_;  // Processes.

  // The last job to form, for a member that has missed the reply.
  std::set<std::string> last_listeners_;
  std::string last_reply_;

  // The present meeting.
  std::vector<Client*> waiting_;
  std::set<int> ranks_;
  int largest_size_ = 0;
  std::optional<Refusal> failure_;
  Instant deadline_ = Instant::max();
  net::EventLoop::Timer timer_;

  net::Acceptor acceptor_;
};

}  // namespace collectives::bootstrap
