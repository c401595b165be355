#pragma once

#include <vector>

#include "net/cipher.hpp"
#include "net/session.hpp"

namespace collectives::net {

using Bytes = std::span<const std::byte>;

/// Records over one TCP connection, each checked or encrypted as its session says. A record is a
/// header, a payload and a tag. The first that is damaged ends the connection, and nothing of it is
/// delivered. No call blocks.
class RecordSocket {
 public:
  /// About a dozen packets, so most records get through a link that damages one packet in 40.
  static constexpr std::size_t kMostPayloadBytes = std::size_t{16} << 10;

  /// A note is about the connection, and not one of the bytes that it carries.
  enum class Kind : std::uint16_t { data, note };

  struct Record {
    Kind kind;
    Bytes payload;
  };

  explicit RecordSocket(Session session);

  /// Takes bytes from the start of `parts` as data, and returns how many. The end of them may wait
  /// here until flush().
  std::size_t write(std::span<const Bytes> parts);

  /// It leaves with the next write() or flush().
  void queue(Kind kind, Bytes payload);

  /// Returns whether the kernel has all that was taken.
  bool flush();
  [[nodiscard]] bool is_flushed() const { return unsent_begin_ == unsent_end_; }

  /// Reads from the kernel once, and returns whether anything came. There must be no next(), and
  /// the payloads that it has returned are no longer valid.
  bool fill();

  /// Of those that fill() has read.
  std::optional<Record> next();

  /// Why nothing more can be written, and read; empty while it can.
  [[nodiscard]] const std::string& write_fault() const { return write_fault_; }
  [[nodiscard]] const std::string& read_fault() const { return read_fault_; }
  [[nodiscard]] bool is_damaged() const { return is_damaged_; }

  /// Drops what the kernel has yet to send, and ends any sleep on fd().
  void abort();

  [[nodiscard]] int fd() const { return socket_.get(); }
  Descriptor take() { return std::move(socket_); }

 private:
  struct Header;

  [[nodiscard]] std::size_t tag_bytes() const;
  std::size_t write_copied(std::span<const Bytes> parts);
  std::size_t write_in_place(std::span<const Bytes> parts);
  std::byte* extend_unsent(std::size_t bytes);
  std::size_t count_sent(ssize_t result);
  std::nullopt_t note_damage();

  Descriptor socket_;
  std::optional<Cipher> sealer_;
  std::optional<Cipher> opener_;
  std::string write_fault_;
  std::string read_fault_;
  bool is_damaged_ = false;

  std::uint64_t records_out_ = 0;
  std::vector<std::byte> unsent_;
  std::size_t unsent_begin_ = 0;
  std::size_t unsent_end_ = 0;

  std::uint64_t records_in_ = 0;
  std::vector<std::byte> unread_;
  std::size_t unread_begin_ = 0;
  std::size_t unread_end_ = 0;
  bool has_filled_buffer_ = true;  // With its last read, and so it grows.
};

}  // namespace collectives::net
