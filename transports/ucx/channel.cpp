#include "channel.hpp"

#include <collectives/standard_streams.hpp>

namespace collectives::ucx {

UcxChannel::~UcxChannel() {
  if (link_set_) link_set_->close();
}

Progress UcxChannel::send(std::span<const Peer> to, const Outgoing& message) {
  return reach(to.front()) ? link_set_->send(to.front(), message) : Progress::blocked;
}

Progress UcxChannel::peek(Peer from, Envelope& envelope, const std::byte*& data) {
  return drive(from, [&](Link& link) { return link.peek(envelope, data); });
}

void UcxChannel::release(Peer from) {
  drive(from, [](Link& link) {
    link.release();
    return Progress::done;
  });
}

void UcxChannel::watch(Peer peer, Direction direction, Sleeper& sleeper) {
  if (!reach(peer)) return;
  const std::string fault = link_set_->watch(peer, direction, sleeper);
  if (!fault.empty()) context_.report_broken(peer, fault);
}

Progress UcxChannel::receive(Peer from, const Incoming& into, Envelope& found) {
  return drive(from, [&](Link& link) { return link.receive(into, found); });
}

Progress UcxChannel::read_ahead(Peer from) {
  return drive(from, [](Link& link) { return link.read_ahead(); });
}

Progress UcxChannel::flush(Peer to) {
  return has_link(to) ? drive(to, [](Link& link) { return link.flush(); }) : Progress::done;
}

Trial UcxChannel::run_trial(Peer peer) try {
  if (!reach(peer)) return {};
  return link_set_->drive(peer, [](Link& link) { return link.run_trial(); });
} catch (const Error& error) {
  return {Trial::State::failed, error.what()};
}

bool UcxChannel::make_link(Peer peer) {
  Descriptor socket = context_.connect(peer, SocketKind::network, kSocketNumber);
  if (!socket) return false;
  reserve_standard_streams();  // A worker and its endpoints open descriptors.
  if (!link_set_) {
    auto link_set = std::make_shared<LinkSet>(library_, context_.members().size(), context_.self(),
                                              has_trials_, progress_thread_.notifier());
    progress_thread_.adopt(link_set);
    link_set_ = std::move(link_set);
  }
  link_set_->add_link(peer, std::move(socket));
  return true;
}

}  // namespace collectives::ucx
