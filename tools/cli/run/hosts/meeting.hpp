// What a launcher that is in no job yet makes of the others. It has no I/O.
#pragma once

#include <deque>

#include "peer.hpp"

namespace collectives::cli::hosts {

struct KeepWaiting {
  std::string what;  ///< Such as "hosts 2, 3".
};

struct EnterJob {
  LauncherId job = 0;
  std::vector<LauncherId> founders{};  ///< Empty for a successor.
};

struct Refusal {
  std::string why;
};

/// Host 0 founds the job once there is a launcher for each index. A launcher that finds the job
/// under way enters it as a successor, if the job `takes_successors` and has lost that host.
std::variant<KeepWaiting, EnterJob, Refusal> judge_meeting(const Peer& self,
                                                           const std::deque<Peer>& peers, int hosts,
                                                           bool takes_successors);

}  // namespace collectives::cli::hosts
