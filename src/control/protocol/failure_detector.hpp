#pragma once

#include "base/clock.hpp"
#include "control/protocol/messages.hpp"

namespace collectives::control {

/// The members that `self` always watches: those a power of two away around the roster. The
/// relation is mutual.
std::set<MemberId> neighbours_of(MemberId self, const Roster& roster);

/// Pings some members ten times in each time-out. One has fallen silent once a ping has gone
/// unanswered for the time-out, and nothing else has been heard of it for as long. So a shorter
/// pause or outage is never held against it.
class FailureDetector {
 public:
  FailureDetector(Milliseconds timeout, Outbox& outbox) : timeout_(timeout), outbox_(outbox) {}

  /// These are watched from now on, in place of those before.
  void watch(const std::set<MemberId>& members);

  /// Watches one more, until it answers.
  void probe(MemberId member) { watched_[member].probed = true; }

  void forget(MemberId member) { watched_.erase(member); }
  [[nodiscard]] bool watches(MemberId member) const { return watched_.contains(member); }

  void on_pong(MemberId from, const Pong& pong);
  void on_heard(MemberId member);

  /// Returns the members that have fallen silent, and forgets them.
  std::vector<MemberId> advance(Instant now);
  [[nodiscard]] Instant next_due() const { return last_tick_.value_or(Instant()) + interval(); }

  /// Before this time no one can have found this member silent, without its having heard so.
  [[nodiscard]] Instant lease() const;

 private:
  struct Watched {
    bool always = false;
    bool probed = false;
    bool confirms = false;  ///< Its answer must show that it sent no eviction during a pause.
    std::uint64_t unanswered = 0;  ///< The serial of the ping that it owes an answer to.
    std::optional<Clock::duration> silence{};  ///< From the first tick since it was heard of.
  };

  [[nodiscard]] Clock::duration interval() const { return timeout_ / 10; }
  [[nodiscard]] Clock::duration lease_time() const { return timeout_ / 2; }

  Clock::duration timeout_;
  Outbox& outbox_;
  std::map<MemberId, Watched> watched_;
  std::optional<Instant> last_tick_;
  std::uint64_t serial_ = 0;
};

}  // namespace collectives::control
