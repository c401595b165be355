// A channel over UCX alone. It makes its worker and its links when they are first used.
#pragma once

#include "link_set.hpp"
#include "progress_thread.hpp"

namespace collectives::ucx {

class UcxChannel final : public Channel {
 public:
  UcxChannel(ChannelContext& context, Library& library, ProgressThread& progress_thread,
             bool has_trials)
      : context_(context),
        library_(library),
        progress_thread_(progress_thread),
        has_trials_(has_trials) {}
  ~UcxChannel() override;

  Progress send(std::span<const Peer> to, const Outgoing& message) override;
  Progress peek(Peer from, Envelope& envelope, const std::byte*& data) override;
  void release(Peer from) override;
  void watch(Peer peer, Direction direction, Sleeper& sleeper) override;
  Progress receive(Peer from, const Incoming& into, Envelope& found) override;
  Progress read_ahead(Peer from) override;
  Progress flush(Peer to) override;

  /// As that of Link. A fault of this process fails the trial too, and is not thrown.
  Trial run_trial(Peer peer);

 private:
  template <typename Action>
  Progress drive(Peer peer, const Action& action) {
    return reach(peer) ? link_set_->drive(peer, action) : Progress::blocked;
  }

  [[nodiscard]] bool has_link(Peer peer) const { return link_set_ && link_set_->has_link(peer); }
  bool reach(Peer peer) { return has_link(peer) || make_link(peer); }
  [[gnu::cold]] bool make_link(Peer peer);

  ChannelContext& context_;
  Library& library_;
  ProgressThread& progress_thread_;
  bool has_trials_;
  std::shared_ptr<LinkSet> link_set_;
};

}  // namespace collectives::ucx
