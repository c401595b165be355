#include "tcp/message_stream.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace collectives::tcp {
namespace {

constexpr std::size_t kEnvelopeBytes = sizeof(Envelope);
static_assert(kEnvelopeBytes == 16 && std::has_unique_object_representations_v<Envelope>);

// Each read into the buffer asks for this much more than is needed. Copying it out again costs
// about as much as the system call that it saves.
constexpr std::size_t kSurplusBytes = std::size_t{16} << 10;

constexpr std::size_t kPayloadAlignment = 8;

// The kernel copies with `rep movsb`, which on Zen 3 is several times slower if the target lies 1
// to 31 bytes further into its page than the source. A bare envelope before an aligned payload
// gives just that, as does a buffer that is aligned only to 16 bytes.
constexpr std::size_t kPaddedHeaderBytes = 64;

std::size_t header_bytes(const Envelope& envelope) {
  return envelope.bytes < 4096 ? kEnvelopeBytes : kPaddedHeaderBytes;
}

std::size_t message_bytes(const Envelope& envelope) {
  return header_bytes(envelope) + envelope.bytes;
}

}  // namespace

Progress MessageStream::send(const Outgoing& message) {
  const Envelope& envelope = message.envelope;
  const std::size_t before = sent_;
  if (sent_ < message_bytes(envelope)) {
    std::array<std::byte, kPaddedHeaderBytes> header{};
    std::memcpy(header.data(), &envelope, kEnvelopeBytes);
    const std::size_t header_sent = std::min(sent_, header_bytes(envelope));
    sent_ += bytes_->write(std::span(header).first(header_bytes(envelope)).subspan(header_sent),
                           std::span(message.data, envelope.bytes).subspan(sent_ - header_sent),
                           message.lasts);
    is_lending_ |= message.lasts;
  }
  if (sent_ < message_bytes(envelope) || !bytes_->flush()) {
    return sent_ != before ? Progress::advanced : Progress::blocked;
  }
  sent_ = 0;
  return Progress::done;
}

Progress MessageStream::peek(Envelope& envelope, const std::byte*& data) {
  if (const Progress progress = next_envelope(envelope); progress != Progress::done)
    return progress;
  const Progress progress = buffer_up_to(message_bytes(envelope));
  if (progress != Progress::done) return progress;
  if (begin_ % kPayloadAlignment != 0) move_to_front(capacity_);
  data = at(begin_) + header_bytes(envelope);
  return Progress::done;
}

void MessageStream::release() {
  Envelope envelope;
  std::memcpy(&envelope, at(begin_), kEnvelopeBytes);
  consume(message_bytes(envelope));
}

Progress MessageStream::receive(const Envelope& expected, std::byte* data, Envelope& found) {
  bool advanced = false;
  if (!received_) {
    const Progress progress = next_envelope(found);
    if (progress != Progress::done || found != expected) return progress;
    consume(header_bytes(found));
    received_ = std::min(expected.bytes, buffered());
    copy_bytes(data, at(begin_), *received_);
    consume(*received_);
    advanced = true;
  }
  if (*received_ < expected.bytes) {
    const std::size_t bytes = read_some(data + *received_, expected.bytes - *received_);
    *received_ += bytes;
    advanced |= bytes != 0;
  }
  if (*received_ < expected.bytes) return advanced ? Progress::advanced : Progress::blocked;
  received_.reset();
  found = expected;
  return Progress::done;
}

Progress MessageStream::read_ahead() {
  constexpr std::size_t kFullBytes = kWindowBytes + kWindowMessages * kPaddedHeaderBytes;
  if (received_ || buffered() >= kFullBytes) return Progress::done;
  // Doubling lets the buffer grow only as far as bytes really come.
  const std::size_t before = buffered();
  buffer_up_to(std::min(kFullBytes, 2 * before + 1));
  if (buffered() != before) return Progress::advanced;
  return fault(Direction::receive).empty() ? Progress::blocked : Progress::done;
}

std::size_t MessageStream::longest_ahead() const {
  std::size_t longest = 0;
  Envelope envelope;
  for (std::size_t next = begin_; next + kEnvelopeBytes <= end_ && longest <= kWindowBytes;
       next += message_bytes(envelope)) {
    std::memcpy(&envelope, at(next), kEnvelopeBytes);
    longest = std::max(longest, envelope.bytes);
  }
  return longest;
}

Progress MessageStream::next_envelope(Envelope& envelope) {
  const Progress progress = buffer_up_to(kEnvelopeBytes);
  if (progress != Progress::done) return progress;
  std::memcpy(&envelope, at(begin_), kEnvelopeBytes);
  if (envelope.bytes <= kWindowBytes) return buffer_up_to(header_bytes(envelope));
  is_malformed_ = true;
  return Progress::blocked;
}

Progress MessageStream::buffer_up_to(std::size_t bytes) {
  if (buffered() >= bytes) return Progress::done;
  const std::size_t wanted = bytes + kSurplusBytes;
  if (begin_ + wanted > capacity_) move_to_front(std::max(wanted, capacity_));
  const std::size_t read = read_some(at(end_), wanted - buffered());
  end_ += read;
  if (buffered() >= bytes) return Progress::done;
  return read != 0 ? Progress::advanced : Progress::blocked;
}

void MessageStream::move_to_front(std::size_t capacity) {
  if (capacity == capacity_) {
    std::memmove(at(0), at(begin_), buffered());
  } else {
    auto larger = std::make_unique_for_overwrite<Line[]>(capacity / sizeof(Line) + 1);
    copy_bytes(reinterpret_cast<std::byte*>(larger.get()), at(begin_), buffered());
    buffer_ = std::move(larger);
    capacity_ = capacity;
  }
  end_ = buffered();
  begin_ = 0;
}

void MessageStream::consume(std::size_t bytes) {
  begin_ += bytes;
  if (begin_ == end_) begin_ = end_ = 0;
}

std::size_t MessageStream::read_some(std::byte* into, std::size_t bytes) {
  return is_malformed_ ? 0 : bytes_->read({into, bytes});
}

std::string MessageStream::fault(Direction direction) const {
  if (direction == Direction::receive && is_malformed_) {
    return "it carried a message longer than any that the library sends";
  }
  return bytes_->fault(direction);
}

}  // namespace collectives::tcp
