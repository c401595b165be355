#include "runtime/lane_stream.hpp"

namespace collectives::runtime {
namespace {

/// Where the control thread leaves the stream. Whoever lets go of it last closes that.
struct StreamSlot {
  StreamSlot() = default;
  StreamSlot(const StreamSlot&) = delete;
  StreamSlot& operator=(const StreamSlot&) = delete;
  ~StreamSlot() {
    if (stream) stream->close();
  }

  std::shared_ptr<net::ResumableStream> stream;  ///< Null if the group had changed.
  std::atomic<bool> is_filled{false};            ///< Publishes `stream`.
};

class LaneStream final : public TcpStream {
 public:
  explicit LaneStream(std::shared_ptr<StreamSlot> slot) : slot_(std::move(slot)) {}
  LaneStream(const LaneStream&) = delete;
  LaneStream& operator=(const LaneStream&) = delete;
  // The control thread may still hold the slot, so the loans cannot be left to that.
  ~LaneStream() override {
    if (net::ResumableStream* const open = stream()) open->close();
  }

  std::size_t write(net::Bytes head, net::Bytes body, bool lasts) override {
    net::ResumableStream* const open = stream();
    return open != nullptr ? open->write(head, body, lasts) : 0;
  }
  void end_loans() override {
    if (net::ResumableStream* const open = stream()) open->end_loans();
  }
  bool flush() override { return stream() != nullptr && stream()->flush(); }
  std::size_t read(std::span<std::byte> into) override {
    net::ResumableStream* const open = stream();
    return open != nullptr ? open->read(into) : 0;
  }
  void watch(Direction direction, Sleeper& sleeper) override {
    if (net::ResumableStream* const open = stream()) open->watch(direction, sleeper);
  }
  [[nodiscard]] std::string fault(Direction direction) const override {
    if (!is_filled()) return {};
    return slot_->stream ? slot_->stream->fault(direction) : "the group has changed";
  }

 private:
  [[nodiscard]] bool is_filled() const { return slot_->is_filled.load(std::memory_order_acquire); }
  [[nodiscard]] net::ResumableStream* stream() const {
    return is_filled() ? slot_->stream.get() : nullptr;
  }

  std::shared_ptr<StreamSlot> slot_;
};

}  // namespace

std::unique_ptr<TcpStream> open_lane_stream(control::ControlThread& control,
                                            const control::ConnectionId& connection,
                                            std::function<void()> wake) {
  auto slot = std::make_shared<StreamSlot>();
  control.open_stream(connection,
                      [slot, wake = std::move(wake)](std::shared_ptr<net::ResumableStream> stream) {
                        if (stream) stream->claim(wake);
                        slot->stream = std::move(stream);
                        slot->is_filled.store(true, std::memory_order_release);
                        wake();
                      });
  return std::make_unique<LaneStream>(std::move(slot));
}

}  // namespace collectives::runtime
