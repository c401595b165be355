#include "shm/shm.hpp"

#include "shm/channel.hpp"
#include "shm/layout.hpp"

namespace collectives::shm {
namespace {

class ShmTransport final : public Transport {
 public:
  explicit ShmTransport(Mapper mapper) : mapper_(std::move(mapper)) {}

  [[nodiscard]] LinkTraits traits() const override {
    return {.window_bytes = kWindowBytes,
            .chunk_bytes = kSwapBytes,
            .multicast = true,
            .latency_ns = 150,
            .message_ns = 30,
            .byte_ns = 0.1};
  }

  [[nodiscard]] std::string domain() const override { return local_domain(); }

  [[nodiscard]] bool can_be_confidential() const override { return true; }

  std::unique_ptr<Channel> open(ChannelContext& context) override {
    return open_channel(context, mapper_, *arena_);
  }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    return arena_->allocate(bytes);
  }

 private:
  Mapper mapper_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
};

}  // namespace

std::unique_ptr<Transport> make_shm_transport(Mapper mapper) {
  // Find out now, while another transport can still be chosen.
  mapper(create_segment(sizeof(LinkSegment)), sizeof(LinkSegment));
  return std::make_unique<ShmTransport>(std::move(mapper));
}

}  // namespace collectives::shm
