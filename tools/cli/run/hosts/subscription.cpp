#include "subscription.hpp"

namespace collectives::cli::hosts {
namespace {

// TCP waits ever longer between its own tries, so a fresh attempt is the first to notice that an
// outage is over. Older ones go on beside it, since a busy launcher may be slow to answer.
constexpr Milliseconds kBetweenAttempts{1000};
constexpr std::size_t kExtraAttempts = 3;
constexpr Milliseconds kFirstPauseAfterFailure{10};

constexpr Milliseconds kSilenceBeforeDialling = 3 * kHeartbeatInterval;

/// Clocks drift apart by less than one part in so many.
constexpr int kLeastDriftDivisor = 5000;

}  // namespace

Subscription::Subscription(net::EventLoop& loop, const Credentials& credentials,
                           std::vector<net::Endpoint> endpoints, LauncherId launcher,
                           Handlers handlers)
    : loop_(loop),
      credentials_(credentials),
      endpoints_(std::move(endpoints)),
      purpose_(to_subscribe_to(launcher)),
      handlers_(std::move(handlers)),
      pause_(kFirstPauseAfterFailure),
      timer_(loop) {
  dial();
}

void Subscription::renew() {
  if (link_) link_->send(wire::encode(handlers_.request()));
}

void Subscription::dial() {
  if (attempts_.size() >= endpoints_.size() + kExtraAttempts) attempts_.pop_front();
  attempts_.emplace_back(
      loop_, credentials_.key, endpoints_, purpose_,
      [this](net::DialResult result) { on_dialled(std::move(result)); }, credentials_.encryption);
  timer_.set(kBetweenAttempts, [this] { dial(); });
}

void Subscription::on_dialled(net::DialResult result) {
  attempts_.clear();
  const auto dial_soon = [this] {
    timer_.set(std::exchange(pause_, std::min(2 * pause_, kHeartbeatInterval)), [this] { dial(); });
  };
  if (!result.session) {
    dial_soon();
    // What a launcher has said before it ended comes before the news of that.
    if (link_) link_->drain();
    return handlers_.on_failure(result);
  }
  if (net::Endpoint own = net::Endpoint::of(result.session.socket); own.family() != AF_UNIX) {
    own_endpoint_ = own;
  }
  link_.emplace(
      loop_, std::move(result.session), [this](std::string_view message) { on_message(message); },
      dial_soon);
  timer_.set(kSilenceBeforeDialling, [this] { dial(); });
  renew();
}

void Subscription::on_message(std::string_view message) {
  std::optional<Update> update = wire::decode<Update>(message);
  if (!update) return link_.reset();
  attempts_.clear();
  pause_ = kFirstPauseAfterFailure;
  timer_.set(kSilenceBeforeDialling, [this] { dial(); });
  convert_times(*update);
  handlers_.on_update(*update);
}

// A message's delay only ever adds to the difference, so the least of late is the best estimate.
void Subscription::convert_times(Update& update) {
  const Instant now = Clock::now();
  Clock::duration offset = now.time_since_epoch() - std::chrono::nanoseconds(update.time_ns);
  if (clock_offset_) {
    offset = std::min(offset, *clock_offset_ + (now - offset_measured_) / kLeastDriftDivisor);
  }
  clock_offset_ = offset;
  offset_measured_ = now;
  if (!update.journal) return;
  for (Excerpt& excerpt : *update.journal) {
    for (Entry& entry : excerpt.entries) entry.time_ns += std::chrono::nanoseconds(offset).count();
  }
}

}  // namespace collectives::cli::hosts
