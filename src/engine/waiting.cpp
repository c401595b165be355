#include "engine/waiting.hpp"

#include <sched.h>

#include "base/host.hpp"

namespace collectives::engine {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kYieldTime = 1ms;
constexpr Clock::duration kRationedYieldTime = 20us;  // About what a sleep costs.
constexpr Clock::duration kFirstSleep = 500us;
constexpr Clock::duration kLongestSleep = 50ms;

constexpr Clock::duration kFirstInquiry = 100ms;
constexpr Clock::duration kLongestBetweenInquiries = 1s;

// A longer gap between two looks means that this process was itself stopped, which is no peer's
// fault.
constexpr Clock::duration kLongestCountedGap = 10 * kLongestSleep;

}  // namespace

void PollSet::sleep(Clock::duration longest) {
  longest = std::min(longest, longest_);
  const auto whole = std::chrono::floor<std::chrono::seconds>(longest);
  const timespec limit{whole.count(), std::chrono::nanoseconds(longest - whole).count()};
  // poll() refuses more entries than the limit on open files, so name each descriptor once.
  std::ranges::sort(entries_, {}, &pollfd::fd);
  std::size_t distinct = 0;
  for (const pollfd& entry : entries_) {
    if (distinct != 0 && entries_[distinct - 1].fd == entry.fd) {
      entries_[distinct - 1].events =
          static_cast<short>(entries_[distinct - 1].events | entry.events);
    } else {
      entries_[distinct++] = entry;
    }
  }
  ppoll(entries_.data(), distinct, &limit, nullptr);
}

Core shared_or_rationed() {
  static const bool has_quota = usable_cores() < static_cast<double>(allowed_cpus().size());
  return has_quota ? Core::rationed : Core::shared;
}

bool Backoff::yield() {
  if (attempts_ == spins_ + 1) {
    sleep_ = {};
  } else if (attempts_ == spins_ + 2) {
    // Most waits on a crowded host end after one turn of the scheduler, and need no clock.
    yielding_until_ = Clock::now() + (core_ == Core::rationed ? kRationedYieldTime : kYieldTime);
  } else if (Clock::now() >= yielding_until_) {
    return false;
  }
  sched_yield();
  return true;
}

Clock::duration Backoff::next_sleep() {
  sleep_ = std::clamp(2 * sleep_, kFirstSleep, kLongestSleep);
  return sleep_;
}

Stall::Due Stall::observe(Instant now, Milliseconds timeout) {
  if (!last_seen_) {
    waited_ = {};
    next_inquiry_ = kFirstInquiry;
    timed_out_ = false;
  }
  waited_ += std::min(now - last_seen_.value_or(now), kLongestCountedGap);
  last_seen_ = now;

  if (waited_ >= timeout) return std::exchange(timed_out_, true) ? Due::nothing : Due::timeout;
  if (waited_ < next_inquiry_) return Due::nothing;
  next_inquiry_ = waited_ + std::min(waited_, kLongestBetweenInquiries);
  return Due::inquiry;
}

}  // namespace collectives::engine
