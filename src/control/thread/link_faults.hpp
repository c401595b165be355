#pragma once

#include <map>

#include "base/log.hpp"
#include "control/state/observer.hpp"
#include "control/state/roster.hpp"

namespace collectives::control {

/// Names the links that have had to be mended: in the log the first time, the second, the fourth
/// and so on, and to the observer every time.
class LinkFaults {
 public:
  LinkFaults(Observer& observer, const Log& log) : observer_(observer), log_(log) {}

  void note_damage(MemberId peer, const Roster& roster);
  void note_resumption(MemberId peer, const std::string& cause, const Roster& roster);

 private:
  Observer& observer_;
  const Log& log_;
  std::map<MemberId, LinkFaultCounts> counts_;
};

}  // namespace collectives::control
