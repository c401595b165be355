#include "support/probe.hpp"

namespace collectives::testing {
namespace {

class ProbedChannel final : public Channel {
 public:
  ProbedChannel(std::unique_ptr<Channel> inner, const Probe& probe)
      : inner_(std::move(inner)), probe_(probe) {}

  Progress send(std::span<const Peer> to, const Outgoing& message) override {
    if (probe_.stalls != nullptr && *probe_.stalls) return Progress::blocked;
    if (const auto answer = probe_.on_send ? probe_.on_send(to.front()) : std::nullopt)
      return *answer;
    const Progress progress = inner_->send(to, message);
    if (progress != Progress::done) return progress;
    for (const Peer peer : to) tell(Direction::send, peer, message.envelope.bytes);
    return progress;
  }

  Progress peek(Peer from, Envelope& envelope, const std::byte*& data) override {
    const Progress progress = inner_->peek(from, envelope, data);
    if (progress == Progress::done && probe_.on_lent) probe_.on_lent();
    return progress;
  }

  void release(Peer from) override {
    Envelope envelope;
    const std::byte* data = nullptr;
    inner_->peek(from, envelope, data);
    tell(Direction::receive, from, envelope.bytes);
    inner_->release(from);
  }

  void watch(Peer peer, Direction direction, Sleeper& sleeper) override {
    inner_->watch(peer, direction, sleeper);
  }
  Progress read_ahead(Peer from) override { return inner_->read_ahead(from); }
  Progress flush(Peer to) override { return inner_->flush(to); }
  bool is_intact(Peer from) override { return inner_->is_intact(from); }

  std::span<const Destination> begin_send(std::span<const Peer> to, const Outgoing& message,
                                          bool is_reply) override {
    if (probe_.stalls != nullptr && *probe_.stalls) return {};
    return inner_->begin_send(to, message, is_reply);
  }

  void end_send(std::span<const Peer> to, const Outgoing& message) override {
    inner_->end_send(to, message);
    for (const Peer peer : to) tell(Direction::send, peer, message.envelope.bytes);
  }

 private:
  void tell(Direction direction, Peer peer, std::size_t bytes) {
    if (probe_.on_message) probe_.on_message(direction, peer, bytes);
  }

  std::unique_ptr<Channel> inner_;
  const Probe& probe_;
};

class ProbedTransport final : public Transport {
 public:
  ProbedTransport(std::unique_ptr<Transport> inner, Probe probe)
      : inner_(std::move(inner)), probe_(std::move(probe)) {}

  [[nodiscard]] LinkTraits traits() const override {
    LinkTraits traits = inner_->traits();
    if (probe_.far) traits.local_chunk_bytes = 0;
    if (probe_.large_chunks) traits.chunk_bytes = traits.window_bytes;
    if (probe_.small_chunks) {
      traits.window_bytes = 4096;
      traits.chunk_bytes = traits.local_chunk_bytes = 512;
    }
    return traits;
  }

  [[nodiscard]] std::string domain() const override { return inner_->domain(); }

  std::unique_ptr<Channel> open(ChannelContext& context) override {
    std::unique_ptr<Channel> channel = inner_->open(context);
    if (probe_.large_chunks) return channel;
    return std::make_unique<ProbedChannel>(std::move(channel), probe_);
  }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    return inner_->allocate(bytes);
  }

 private:
  std::unique_ptr<Transport> inner_;
  Probe probe_;
};

}  // namespace

std::unique_ptr<Transport> with_probe(std::unique_ptr<Transport> transport, Probe probe) {
  return std::make_unique<ProbedTransport>(std::move(transport), std::move(probe));
}

}  // namespace collectives::testing
