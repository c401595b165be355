#include "upgrading_channel.hpp"

namespace collectives::ucx {
namespace {

// The library's stamps are hashes, so this one is as unlikely to occur as a collision.
constexpr Envelope kMarker{0x9d3f'6b21'c58e'47a3, 0};

}  // namespace

void UpgradingChannel::run_trial(Peer peer) {
  using enum Trial::State;
  Trial::State& state = routes_[peer].trial;
  if (state != running && state != overdue) return;
  const Trial trial = ucx_->run_trial(peer);
  if (std::exchange(state, trial.state) != trial.state && state != abandoned)
    on_trial_(peer, trial);
}

Progress UpgradingChannel::send(std::span<const Peer> to, const Outgoing& message) {
  Route& route = routes_[to.front()];
  if (route.sends_by_ucx) return ucx_->send(to, message);
  run_trial(to.front());
  if (route.trial != Trial::State::passed || route.is_in_send) {
    const Progress progress = fallback_->send(to, message);
    route.is_in_send = progress != Progress::done;
    return progress;
  }
  if (const Progress progress = fallback_->send(to, {kMarker}); progress != Progress::done) {
    return progress;
  }
  route.sends_by_ucx = true;
  return ucx_->send(to, message);
}

Progress UpgradingChannel::peek(Peer from, Envelope& envelope, const std::byte*& data) {
  Route& route = routes_[from];
  if (!route.receives_by_ucx) {
    run_trial(from);
    const Progress progress = fallback_->peek(from, envelope, data);
    if (progress != Progress::done || envelope != kMarker) return progress;
    fallback_->release(from);
    route.receives_by_ucx = true;
  }
  return ucx_->peek(from, envelope, data);
}

Progress UpgradingChannel::receive(Peer from, const Incoming& into, Envelope& found) {
  Route& route = routes_[from];
  if (route.receives_by_ucx) return ucx_->receive(from, into, found);
  run_trial(from);
  if (!route.has_found_marker) {
    const Progress progress = fallback_->receive(from, into, found);
    if (progress != Progress::done || found != kMarker) return progress;
    route.has_found_marker = true;
  }
  const std::byte* data = nullptr;
  if (const Progress progress = fallback_->peek(from, found, data); progress != Progress::done) {
    return progress;
  }
  fallback_->release(from);
  route.receives_by_ucx = true;
  return ucx_->receive(from, into, found);
}

void UpgradingChannel::watch(Peer peer, Direction direction, Sleeper& sleeper) {
  (direction == Direction::send ? outgoing(peer) : incoming(peer)).watch(peer, direction, sleeper);
}

}  // namespace collectives::ucx
