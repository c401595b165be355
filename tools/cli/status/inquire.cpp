#include "inquire.hpp"

#include <list>

#include "bootstrap/inquiry.hpp"
#include "net/dialer.hpp"
#include "net/local_peer.hpp"
#include "net/message_link.hpp"

namespace collectives::cli::status {
namespace {

/// Without a secret the handshake proves nothing, and anyone may listen under a job's name.
bool is_users_own(const Descriptor& socket) {
  const auto peer = net::local_peer(socket.get());
  return peer && (peer->uid == geteuid() || geteuid() == 0);
}

class InquiryConnection {
 public:
  using Done = std::function<void(InquiryResult)>;

  InquiryConnection(net::EventLoop& loop, const Inquiry& inquiry, Done done)
      : loop_(loop),
        key_(inquiry.secret),
        as_owner_(inquiry.secret == net::kOwnersSecret),
        done_(std::move(done)),
        dial_(loop, key_, inquiry.endpoints, inquiry.purpose,
              [this](net::DialResult result) { on_dialled(std::move(result)); }) {}

 private:
  void on_dialled(net::DialResult result) {
    if (!result.session) {
      const bool denied = result.status == net::DialResult::Status::denied;
      return done_(
          {denied ? InquiryResult::Kind::denied : InquiryResult::Kind::unreachable, result.reason});
    }
    if (as_owner_ && !is_users_own(result.session.socket)) {
      return done_({InquiryResult::Kind::denied, "what listens there is not this user's"});
    }
    link_.emplace(
        loop_, std::move(result.session),
        [this](std::string_view message) {
          finish({InquiryResult::Kind::answered, std::string(message)});
        },
        [this] { finish({InquiryResult::Kind::unreachable, "it closed the connection"}); });
  }

  void finish(InquiryResult outcome) {
    link_.reset();
    done_(std::move(outcome));
  }

  net::EventLoop& loop_;
  net::Key key_;
  bool as_owner_;
  Done done_;
  net::Dialer dial_;
  std::optional<net::MessageLink> link_;
};

}  // namespace

std::vector<InquiryResult> inquire(std::span<const Inquiry> inquiries, Milliseconds timeout,
                                   Milliseconds once_answered) {
  std::vector<InquiryResult> outcomes(inquiries.size());
  std::size_t open = inquiries.size();
  bool answered = false;

  net::EventLoop loop;
  std::list<InquiryConnection> connections;
  for (std::size_t index = 0; index < inquiries.size(); ++index) {
    connections.emplace_back(loop, inquiries[index], [&, index](InquiryResult outcome) {
      answered |= outcome.kind == InquiryResult::Kind::answered;
      outcomes[index] = std::move(outcome);
      --open;
    });
  }
  const Instant start = Clock::now();
  loop.run_until([&] { return open == 0; }, start + std::min(once_answered, timeout));
  loop.run_until([&] { return open == 0 || answered; }, start + timeout);
  return outcomes;
}

}  // namespace collectives::cli::status
