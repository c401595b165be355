#include "tcp/tcp.hpp"

#include <algorithm>

#include "tcp/link.hpp"

namespace collectives::tcp {
namespace {

// A rank of a large group may have many peers, and shares its network with many others' streams.
constexpr std::size_t kMostStreamsOfChannel = 256;

class TcpChannel final : public Channel {
 public:
  /// With no `host`, every peer is on another.
  TcpChannel(ChannelContext& context, std::string_view host)
      : context_(context), host_(host), links_(context.members().size()) {}

  Progress send(std::span<const Peer> to, const Outgoing& message) override {
    return link_to(to.front()).send(message);
  }
  Progress peek(Peer from, Envelope& envelope, const std::byte*& data) override {
    return link_to(from).peek(envelope, data);
  }
  void release(Peer from) override { link_to(from).release(); }
  Progress receive(Peer from, const Incoming& into, Envelope& found) override {
    return link_to(from).receive(into, found);
  }
  Progress read_ahead(Peer from) override { return link_to(from).read_ahead(); }
  // A copy of what is still unacknowledged costs less than a round trip to a peer that may be late.
  Progress flush(Peer to) override {
    link_to(to).end_loans();
    return Progress::done;
  }
  void watch(Peer peer, Direction direction, Sleeper& sleeper) override {
    link_to(peer).watch(direction, sleeper);
  }

 private:
  [[nodiscard]] std::size_t streams_to(Peer peer) const {
    if (!host_.empty() && context_.address_of(peer) == host_) return 1;
    // No more messages than these are on their way at once.
    return std::clamp<std::size_t>(kMostStreamsOfChannel / links_.size(), 1, kWindowMessages);
  }

  Link& link_to(Peer peer) {
    std::unique_ptr<Link>& link = links_[peer];
    if (!link) link = std::make_unique<Link>(context_, peer, streams_to(peer));
    return *link;
  }

  ChannelContext& context_;
  std::string_view host_;
  std::vector<std::unique_ptr<Link>> links_;
};

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(std::string host) : host_(std::move(host)) {}

  [[nodiscard]] std::string address() const override { return host_; }

  [[nodiscard]] LinkTraits traits() const override {
    return {.window_bytes = kWindowBytes,
            .chunk_bytes = std::size_t{256} << 10,
            .multicast = false,
            .latency_ns = 5'000,
            .message_ns = 4'000,
            .byte_ns = 0.3,  // With the checks between hosts.
            .local_chunk_bytes = std::size_t{512} << 10};
  }

  [[nodiscard]] bool can_be_confidential() const override { return true; }

  std::unique_ptr<Channel> open(ChannelContext& context) override {
    return std::make_unique<TcpChannel>(context, host_);
  }

 private:
  std::string host_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport() {
  return std::make_unique<TcpTransport>(local_domain());
}

std::unique_ptr<Transport> make_tcp_transport_as_between_hosts() {
  return std::make_unique<TcpTransport>("");
}

}  // namespace collectives::tcp
