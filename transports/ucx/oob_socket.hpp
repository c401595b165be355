// Frames on the authenticated socket that lies beside each UCX link.
#pragma once

#include <collectives/descriptor.hpp>

#include <optional>
#include <span>
#include <vector>

#include "protocol.hpp"

namespace collectives::ucx {

class OobSocket {
 public:
  struct Received {
    Frame frame;
    std::span<const std::byte> payload;  ///< Valid until the next read().
  };

  explicit OobSocket(Descriptor socket) : socket_(std::move(socket)) {}

  /// Sets the frame's length and hashes, and queues what the socket does not take at once.
  void write(Frame frame, std::span<const std::byte> payload = {});

  /// Returns whether the queue has just become empty.
  bool flush();
  [[nodiscard]] bool is_flushed() const { return outgoing_.empty(); }

  std::optional<Received> read();

  /// The peer reads what was flushed, and then the end.
  void hang_up();
  [[nodiscard]] bool has_hung_up() const { return hung_up_; }

  /// After that: whether some of it has yet to reach the peer's host. Once the socket is closed,
  /// any byte from the peer would make the kernel drop that.
  [[nodiscard]] bool is_delivering() const;

  /// Whether read() has come to the end.
  [[nodiscard]] bool has_ended() const { return ended_; }

  /// Whether the network has broken it or damaged a frame, which says nothing of the peer. It then
  /// ends too.
  [[nodiscard]] bool was_reset() const { return was_reset_; }
  [[nodiscard]] int fd() const { return socket_.get(); }

 private:
  bool fill_to(std::size_t bytes);
  void reset();

  Descriptor socket_;
  std::vector<std::byte> outgoing_;
  std::vector<std::byte> incoming_;
  std::size_t filled_ = 0;
  bool hung_up_ = false;
  bool ended_ = false;
  bool was_reset_ = false;
};

}  // namespace collectives::ucx
