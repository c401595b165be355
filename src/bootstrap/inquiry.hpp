// How an inquirer asks about a job. The purpose of its connection is the question, and one message
// is the reply. It learns who the members are from the rendezvous or from any one of them, and then
// asks each about itself.
#pragma once

#include <list>
#include <variant>

#include "control/state/roster.hpp"
#include "net/inquiry_keys.hpp"
#include "net/message_link.hpp"

namespace collectives::bootstrap {

struct Directory {
  struct Entry {
    MemberId id = 0;
    std::string host;
    std::int32_t pid = 0;
    Contact contact;
    std::optional<int> rank{};  ///< If the job replaces ranks.

    static auto fields(auto& self) {
      return std::tie(self.id, self.host, self.pid, self.contact, self.rank);
    }
  };

  static Directory of(const net::Digest& job, const control::Roster& roster);

  net::Digest job{};
  MemberId next_id = 0;
  std::vector<Entry> members{};
  int ranks = 0;  ///< 0 unless the job replaces ranks.

  // Empty unless the owner has asked.
  std::string inquiry_secret{};
  std::string drain_secret{};

  static auto fields(auto& self) {
    return std::tie(self.job, self.next_id, self.members, self.ranks, self.inquiry_secret,
                    self.drain_secret);
  }
};

/// From a rendezvous at which no job has formed yet.
struct FormingJob {
  int size = 0;  ///< 0 until a rank has come.
  std::vector<MemberId> absent{};

  static auto fields(auto& self) { return std::tie(self.size, self.absent); }
};

using Listing = std::variant<Directory, FormingJob>;

/// Writes replies without blocking. Inquirers that do not take theirs cost a bounded number of
/// descriptors for a bounded time.
class InquiryServer {
 public:
  InquiryServer(net::EventLoop& loop, const net::Key& job_key) : loop_(loop), job_key_(job_key) {}

  void reply(net::Session session, std::string_view message);
  void list(net::Session session, Listing listing);

  /// Keeps an inquirer waiting, for as long as it takes, until reply_to_held().
  void hold(net::Session session);
  void reply_to_held(std::string_view message);

 private:
  struct Inquirer {
    explicit Inquirer(net::EventLoop& loop) : timer(loop) {}

    std::optional<net::MessageLink> link;
    net::EventLoop::Timer timer;
  };

  net::EventLoop& loop_;
  const net::Key& job_key_;

  // The oldest first.
  std::list<Inquirer> inquirers_;
  std::list<net::Session> held_;
};

}  // namespace collectives::bootstrap
