// How the processes of a host, or of several, stand at present.
#pragma once

#include <collectives/types.hpp>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/clock.hpp"

namespace collectives::cli {

struct Census {
  /// One that a fault may hit.
  struct Member {
    MemberId id = 0;
    int rank = 0;  ///< Its id, unless the job replaces ranks.
    bool stalled = false;

    friend bool operator==(const Member&, const Member&) = default;
    static auto fields(auto& self) { return std::tie(self.id, self.rank, self.stalled); }
  };

  std::vector<Member> members;
  int places = 0;   ///< Processes that run, or have ended and are yet to be replaced.
  int holders = 0;  ///< Of a rank, in a job that replaces ranks.
  int waiting = 0;  ///< Newcomers.
  bool is_recovering = false;
  bool goes_on = false;    ///< A member is in the job.
  bool is_needed = false;  ///< The job's outcome still depends on a process.
  std::uint64_t calls_before_recovery = 0;
  std::int64_t heartbeat_timeout_ms = 0;  ///< The members'. 0 until one has joined.

  /// Of a host that is about to start them.
  static Census of_founders(MemberId first, int count);

  void add(const Census& other);

  friend bool operator==(const Census&, const Census&) = default;
  static auto fields(auto& self) {
    return std::tie(self.members, self.places, self.holders, self.waiting, self.is_recovering,
                    self.goes_on, self.is_needed, self.calls_before_recovery,
                    self.heartbeat_timeout_ms);
  }
};

struct LostHost {
  int index = 0;
  std::string name;
  std::string how;  ///< Such as "has fallen silent".
  Instant time;
};

/// What a launcher knows of the job's other hosts. A job on one host has none.
struct OtherHosts {
  Census census;  ///< Of those that are not lost.
  std::vector<LostHost> lost;
  bool awaits_successor = false;  ///< A lost host has none yet.

  /// Whether this launcher does what only one may: choose victims, and print the summary.
  bool is_leader = true;
};

}  // namespace collectives::cli
