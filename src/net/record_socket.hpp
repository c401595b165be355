#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "net/cipher.hpp"
#include "net/session.hpp"

namespace collectives::net {

using Bytes = std::span<const std::byte>;

/// Records over one TCP connection, each checked or encrypted as its session says. A record is a
/// header, a tag for each segment of its payload, and then the payload. So the kernel can move a
/// long payload in one piece, from and to where its owners have it. The first damaged segment ends
/// the connection, and nothing of it is delivered. No call blocks.
class RecordSocket {
 public:
  /// About a dozen packets, so most segments get through a link that damages one packet in 40.
  static constexpr std::size_t kSegmentBytes = std::size_t{16} << 10;

  /// A chunk of 256 KiB fits, with its envelope.
  static constexpr std::size_t kMostSegments = 17;
  static constexpr std::size_t kMostPayloadBytes = kMostSegments * kSegmentBytes;

  /// Up to here a copy costs less than the kernel's walk over several parts.
  static constexpr std::size_t kMostCopiedBytes = 4096;

  /// A note is about the connection, and not one of the bytes that it carries.
  enum class Kind : std::uint16_t { data, note };

  struct Segment {
    Kind kind;
    Bytes payload;
  };

  explicit RecordSocket(Session session);

  /// Takes bytes from the start of `parts` as data, and returns how many. The end of them may wait
  /// here until flush().
  std::size_t write(std::span<const Bytes> parts);

  /// One record, which is not empty. It leaves with the next write() or flush().
  void queue(Kind kind, Bytes payload);

  /// Returns whether the kernel has all that was taken.
  bool flush();
  [[nodiscard]] bool is_flushed() const { return unsent_begin_ == unsent_end_; }

  /// Reads from the kernel once, and returns whether anything came. There must be no next(), and
  /// the payloads that it has returned are no longer valid.
  bool fill();

  /// Of those that fill() has read.
  std::optional<Segment> next();

  /// Once there is no next(): whether it will be data, and fit in that many bytes.
  [[nodiscard]] bool can_read_into(std::size_t bytes) const;

  /// Like fill(), but puts whole segments at the start of `into`, and returns their length. It may
  /// overwrite the rest. The result is empty if nothing came.
  std::optional<std::size_t> read_into(std::span<std::byte> into);

  /// Why nothing more can be written, and read; empty while it can.
  [[nodiscard]] const std::string& write_fault() const { return write_fault_; }
  [[nodiscard]] const std::string& read_fault() const { return read_fault_; }
  [[nodiscard]] bool is_damaged() const { return is_damaged_; }

  /// Drops what the kernel has yet to send, and ends any sleep on fd().
  void abort();

  [[nodiscard]] int fd() const { return socket_.get(); }
  Descriptor take() { return std::move(socket_); }

 private:
  /// It is checked on its own, since a damaged length would leave the reader waiting.
  struct Header {
    std::uint32_t word = 0;
    std::uint32_t complement = 0;

    static Header of(Kind kind, std::size_t payload_bytes);
    [[nodiscard]] Kind kind() const { return static_cast<Kind>(word >> 24); }
    [[nodiscard]] std::size_t payload_bytes() const { return word & 0xff'ffff; }
    [[nodiscard]] std::size_t segments() const;
    [[nodiscard]] bool is_sound() const;
    [[nodiscard]] Bytes bytes() const { return std::as_bytes(std::span(this, 1)); }
    [[nodiscard]] std::uint64_t checksum(std::uint64_t number, Bytes segment) const;
  };

  [[nodiscard]] std::size_t tag_bytes() const;
  std::size_t write_copied(std::span<const Bytes> payloads);
  std::size_t write_in_place(std::span<const Bytes> payloads);
  std::byte* extend_unsent(std::size_t bytes);
  std::size_t count_sent(ssize_t result);

  void move_unread_to_front();
  std::size_t count_read(ssize_t result);
  bool start_record();
  [[nodiscard]] std::size_t segment_bytes() const { return std::min(payload_left_, kSegmentBytes); }
  bool accept(std::span<std::byte> segment);
  bool note_damage();

  Descriptor socket_;
  std::optional<Cipher> sealer_;
  std::optional<Cipher> opener_;
  std::string write_fault_;
  std::string read_fault_;
  bool is_damaged_ = false;

  std::uint64_t segments_out_ = 0;
  std::vector<std::byte> unsent_;
  std::size_t unsent_begin_ = 0;
  std::size_t unsent_end_ = 0;

  std::uint64_t segments_in_ = 0;
  Header header_;  // Of the record that is being read.
  std::array<std::byte, kMostSegments * Cipher::kTagBytes> tags_{};
  std::size_t payload_left_ = 0;
  std::vector<std::byte> unread_;
  std::size_t unread_begin_ = 0;
  std::size_t unread_end_ = 0;
  bool has_filled_buffer_ = true;  // With its last read, and so it grows.
};

}  // namespace collectives::net
