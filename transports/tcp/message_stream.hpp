#pragma once

#include <collectives/transport.hpp>

#include <array>
#include <utility>

namespace collectives::tcp {

inline constexpr std::size_t kWindowBytes = std::size_t{2} << 20;

/// Messages over one TcpStream, each a header and then its payload. A header is an Envelope, padded
/// with zeros to a cache line if the payload is long. The methods are those of Channel. Small
/// messages cost one write and one read; the bulk of a large one goes straight between the stream
/// and the caller's memory.
class MessageStream {
 public:
  explicit MessageStream(std::unique_ptr<TcpStream> bytes) : bytes_(std::move(bytes)) {}

  Progress send(const Outgoing& message);
  Progress peek(Envelope& envelope, const std::byte*& data);
  void release();
  Progress receive(const Envelope& expected, std::byte* data, Envelope& found);
  Progress read_ahead();
  void end_loans() {
    if (std::exchange(is_lending_, false)) bytes_->end_loans();
  }

  /// The length of the longest message whose start has been read, but which is yet to be taken.
  [[nodiscard]] std::size_t longest_ahead() const;

  [[nodiscard]] bool is_connected() { return bytes_->flush(); }
  void watch(Direction direction, Sleeper& sleeper) { bytes_->watch(direction, sleeper); }

  /// Why nothing more can move in that direction; empty while it can.
  [[nodiscard]] std::string fault(Direction direction) const;

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  [[nodiscard]] std::byte* at(std::size_t offset) const {
    return reinterpret_cast<std::byte*>(buffer_.get()) + offset;
  }
  [[nodiscard]] std::size_t buffered() const { return end_ - begin_; }
  Progress next_envelope(Envelope& envelope);
  Progress buffer_up_to(std::size_t bytes);
  void move_to_front(std::size_t capacity);
  void consume(std::size_t bytes);
  std::size_t read_some(std::byte* into, std::size_t bytes);

  std::unique_ptr<TcpStream> bytes_;
  bool is_malformed_ = false;

  std::size_t sent_ = 0;  // Of the message being sent, its header included.
  bool is_lending_ = false;

  std::unique_ptr<Line[]> buffer_;  // Holds [begin_, end_) of the incoming bytes.
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;

  std::optional<std::size_t> received_;  // Of a payload that is going straight to the caller.
};

}  // namespace collectives::tcp
