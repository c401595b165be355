// A channel whose links start on a fallback, and move to UCX once they have passed a trial.
//
// Each direction moves by itself: the sender's last message on the fallback is a marker, after
// which the receiver turns to UCX. So the ends need agree on nothing, and no call waits for a
// trial.
#pragma once

#include "channel.hpp"

namespace collectives::ucx {

class UpgradingChannel final : public Channel {
 public:
  /// Is told when a trial has passed, has failed or is overdue.
  using OnTrial = std::function<void(Peer, const Trial&)>;

  UpgradingChannel(std::unique_ptr<Channel> fallback, std::unique_ptr<UcxChannel> ucx,
                   std::size_t members, OnTrial on_trial)
      : fallback_(std::move(fallback)),
        ucx_(std::move(ucx)),
        routes_(members),
        on_trial_(std::move(on_trial)) {}

  Progress send(std::span<const Peer> to, const Outgoing& message) override;
  Progress peek(Peer from, Envelope& envelope, const std::byte*& data) override;
  void release(Peer from) override { incoming(from).release(from); }
  void watch(Peer peer, Direction direction, Sleeper& sleeper) override;
  Progress receive(Peer from, const Incoming& into, Envelope& found) override;
  Progress read_ahead(Peer from) override { return incoming(from).read_ahead(from); }
  Progress flush(Peer to) override {
    const Progress progress = fallback_->flush(to);
    return progress == Progress::done && routes_[to].sends_by_ucx ? ucx_->flush(to) : progress;
  }

 private:
  struct Route {
    Trial::State trial = Trial::State::running;
    bool is_in_send = false;  // On the fallback, where a send can't be taken back.
    bool has_found_marker = false;
    bool sends_by_ucx = false;
    bool receives_by_ucx = false;
  };

  Channel& outgoing(Peer to) { return routes_[to].sends_by_ucx ? *ucx_ : *fallback_; }
  Channel& incoming(Peer from) { return routes_[from].receives_by_ucx ? *ucx_ : *fallback_; }
  void run_trial(Peer peer);

  std::unique_ptr<Channel> fallback_;  // What it lends to a receiver is always intact.
  std::unique_ptr<UcxChannel> ucx_;
  std::vector<Route> routes_;  // By peer.
  OnTrial on_trial_;
};

}  // namespace collectives::ucx
