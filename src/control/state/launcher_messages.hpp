// What `collectives run` and its ranks say to each other, when it injects faults or watches over an
// elastic job. Each message is one packet of the wire encoding, on a SOCK_SEQPACKET socket.
#pragma once

#include "control/state/fault_injector.hpp"
#include "control/state/observer.hpp"

namespace collectives::control::launcher {

/// Holds the name of the launcher's abstract Unix socket for one process. Both ends check that the
/// other belongs to the same user.
inline constexpr const char* kSocketVariable = "COLLECTIVES_LAUNCHER";

/// From the launcher: one in answer to each Joined, for which the rank waits, and more at any time.
/// Calls are those of the job's own communicator, counted from 1, and 0 stands for the next call of
/// any communicator. In a job that replaces ranks, the count starts when the process joins, and
/// goes on through recoveries. It is for the launcher to end a freeze.
using FaultRequests = std::vector<FaultRequest>;

/// The first message on a connection: the process has become a member. It connects anew for each
/// job that it founds or joins, and so after rejoin(), and closes the socket when it leaves.
struct Joined {
  MemberId id = 0;
  std::optional<int> rank{};              ///< If the job replaces ranks.
  std::int64_t heartbeat_timeout_ms = 0;  ///< Launchers bear with each other's silence for as long.

  static auto fields(auto& self) { return std::tie(self.id, self.rank, self.heartbeat_timeout_ms); }
};

/// A requested fault is about to take effect.
struct Injected {
  int id = 0;

  static auto fields(auto& self) { return std::tie(self.id); }
};

/// From a rank.
struct Notice {
  std::int64_t time_ns = 0;  ///< On std::chrono::steady_clock.
  std::variant<Joined, Injected, Event> what;

  static auto fields(auto& self) { return std::tie(self.time_ns, self.what); }
};

}  // namespace collectives::control::launcher
