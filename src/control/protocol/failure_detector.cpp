#include "control/protocol/failure_detector.hpp"

namespace collectives::control {

std::set<MemberId> neighbours_of(MemberId self, const Roster& roster) {
  const int size = roster.size();
  const int own = roster.index_of(self);
  std::set<MemberId> neighbours;
  for (int distance = 1; distance < size; distance *= 2) {
    neighbours.insert({roster.members()[(own + distance) % size],
                       roster.members()[(own + size - distance) % size]});
  }
  return neighbours;
}

void FailureDetector::watch(const std::set<MemberId>& members) {
  for (auto& [member, watched] : watched_) watched.always = false;
  for (const MemberId member : members) watched_[member].always = true;
  std::erase_if(watched_,
                [](const auto& entry) { return !entry.second.always && !entry.second.probed; });
}

void FailureDetector::on_pong(MemberId from, const Pong& pong) {
  const auto found = watched_.find(from);
  if (found == watched_.end()) return;
  Watched& watched = found->second;
  watched.silence.reset();
  if (pong.serial != watched.unanswered) return;
  watched = {.always = watched.always};
  if (!watched.always) watched_.erase(found);
}

void FailureDetector::on_heard(MemberId member) {
  if (const auto found = watched_.find(member); found != watched_.end())
    found->second.silence.reset();
}

std::vector<MemberId> FailureDetector::advance(Instant now) {
  if (now < next_due() && last_tick_) return {};
  const Clock::duration gap = now - last_tick_.value_or(now);
  const bool was_paused = gap >= lease_time();
  last_tick_ = now;

  std::vector<MemberId> silent;
  for (auto& [member, watched] : watched_) {
    // Time in which this member did not run itself is no one else's silence.
    watched.silence =
        watched.silence ? *watched.silence + std::min(gap, 2 * interval()) : Clock::duration();
    if (watched.silence >= timeout_) {
      silent.push_back(member);
    } else if (watched.unanswered == 0 || was_paused) {
      watched.confirms |= was_paused;
      watched.unanswered = ++serial_;
      outbox_.send(member, Ping{serial_});
    }
  }
  for (const MemberId member : silent) forget(member);
  return silent;
}

Instant FailureDetector::lease() const {
  if (!last_tick_) return Instant::max();
  const bool confirming =
      std::ranges::any_of(watched_, [](const auto& entry) { return entry.second.confirms; });
  return confirming ? Instant::min() : *last_tick_ + lease_time();
}

}  // namespace collectives::control
