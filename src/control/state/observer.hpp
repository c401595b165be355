// What a member does about failures, for whoever measures or provokes them.
#pragma once

#include <collectives/types.hpp>

#include <atomic>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

namespace collectives::control {

struct Removal {
  MemberId member = 0;
  bool failed = false;  ///< It did not leave in good order.
  std::string reason;   ///< Such as "died".

  static auto fields(auto& self) { return std::tie(self.member, self.failed, self.reason); }
};

namespace event {

/// This member has first heard that another is dead, silent or late.
struct Suspected {
  MemberId member = 0;

  static auto fields(auto& self) { return std::tie(self.member); }
};

/// The job has agreed to go on without a member. That may be this one.
using Removed = Removal;

/// The first call has ended since a group changed.
struct Resumed {
  std::vector<MemberId> members;

  static auto fields(auto& self) { return std::tie(self.members); }
};

/// A call has thrown because a group changed or broke. Members agree on both numbers, except after
/// an error that breaks the group.
struct CallLost {
  std::uint64_t group = 0;
  std::uint64_t call = 0;

  static auto fields(auto& self) { return std::tie(self.group, self.call); }
};

/// This member has found that it is out of the job.
struct Out {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

// The rest are of a job that replaces ranks.

/// This member has begun a recovery, which ends with Resumed or GaveUp.
struct Recovering {
  std::uint64_t calls = 0;  ///< Of the job's own communicator, whose numbers now start again.

  static auto fields(auto& self) { return std::tie(self.calls); }
};

/// A rank has passed from one member to another.
struct Replaced {
  int rank = 0;
  MemberId member = 0;
  MemberId successor = 0;

  static auto fields(auto& self) { return std::tie(self.rank, self.member, self.successor); }
};

/// This member has left its rank, as it was asked to.
struct Drained {
  static auto fields(auto& /*self*/) { return std::tie(); }
};

/// The survivors have agreed that the job cannot recover.
struct GaveUp {
  std::string reason;

  static auto fields(auto& self) { return std::tie(self.reason); }
};

}  // namespace event

using Event =
    std::variant<event::Suspected, event::Removed, event::Resumed, event::CallLost, event::Out,
                 event::Recovering, event::Replaced, event::Drained, event::GaveUp>;

/// Of the TCP connections with one peer.
struct LinkFaultCounts {
  std::uint64_t reconnections = 0;
  std::uint64_t damaged = 0;  ///< Records that came from it.
};

/// One for each job. Any of the library's threads may call it. This one ignores everything.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  virtual void on_event(const Event& /*event*/) {}
  virtual void on_link_faults(MemberId /*peer*/, const LinkFaultCounts& /*more*/) {}

  [[nodiscard]] bool watches_calls() const {
    return watches_calls_.load(std::memory_order_relaxed);
  }

  /// While watches_calls(): in each collective call, after its first messages have left and before
  /// it returns. `number` is the call's in the job's own communicator, and 0 in a sub-group.
  virtual void in_call(std::uint64_t /*number*/) {}

 protected:
  void watch_calls(bool wanted) { watches_calls_.store(wanted, std::memory_order_relaxed); }

 private:
  std::atomic<bool> watches_calls_{false};  // A hint, which orders nothing.
};

}  // namespace collectives::control
