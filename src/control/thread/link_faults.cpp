#include "control/thread/link_faults.hpp"

#include <bit>

#include "base/text.hpp"

namespace collectives::control {
namespace {

std::string name_of_peer(MemberId peer, const Roster& roster) {
  return roster.contains(peer) ? format_text("member {} ({})", peer, roster[peer].process())
                               : "a newcomer";
}

}  // namespace

void LinkFaults::note_damage(MemberId peer, const Roster& roster) {
  observer_.on_link_faults(peer, {.damaged = 1});
  const std::uint64_t count = ++counts_[peer].damaged;
  if (!std::has_single_bit(count)) return;
  log_.write(LogLevel::warn, format_text("data from {} arrived damaged, and is sent again ({} so "
                                         "far). Suspect the network between the two hosts.",
                                         name_of_peer(peer, roster), count));
}

void LinkFaults::note_resumption(MemberId peer, const std::string& cause, const Roster& roster) {
  observer_.on_link_faults(peer, {.reconnections = 1});
  const std::uint64_t count = ++counts_[peer].reconnections;
  if (!std::has_single_bit(count)) return;
  log_.write(LogLevel::warn, format_text("a connection with {} was made again ({} so far): {}.",
                                         name_of_peer(peer, roster), count, cause));
}

}  // namespace collectives::control
