#include "census.hpp"

namespace collectives::cli {

Census Census::of_founders(MemberId first, int count) {
  Census census{.places = count, .is_needed = true};
  for (MemberId id = first; id < first + count; ++id) census.members.push_back({id, id});
  return census;
}

void Census::add(const Census& other) {
  members.insert(members.end(), other.members.begin(), other.members.end());
  places += other.places;
  holders += other.holders;
  waiting += other.waiting;
  is_recovering |= other.is_recovering;
  goes_on |= other.goes_on;
  is_needed |= other.is_needed;
  calls_before_recovery = std::max(calls_before_recovery, other.calls_before_recovery);
  heartbeat_timeout_ms = std::max(heartbeat_timeout_ms, other.heartbeat_timeout_ms);
}

}  // namespace collectives::cli
