#include "net/record_socket.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "net/checksum.hpp"

namespace collectives::net {
namespace {

using Checksum = std::uint64_t;

// Up to here a copy costs less than the kernel's walk over several parts.
constexpr std::size_t kMostCopiedBytes = 4096;

// Of one system call. A chunk of 256 KiB fits, with its envelope.
constexpr std::size_t kMostRecordsWritten = 24;
constexpr std::size_t kLeastReadBytes = std::size_t{4} << 10;
constexpr std::size_t kMostReadBytes = std::size_t{272} << 10;

bool would_block(int error) { return error == EAGAIN || error == EINTR; }

}  // namespace

/// It is checked on its own, since a damaged length would leave the reader waiting.
struct RecordSocket::Header {
  std::uint32_t word = 0;
  std::uint32_t complement = 0;

  static Header of(Kind kind, std::size_t payload_bytes) {
    const auto word =
        static_cast<std::uint32_t>(static_cast<std::size_t>(kind) << 16 | payload_bytes);
    return {word, ~word};
  }

  [[nodiscard]] Kind kind() const { return static_cast<Kind>(word >> 16); }
  [[nodiscard]] std::size_t payload_bytes() const { return word & 0xffff; }
  [[nodiscard]] bool is_sound() const {
    return complement == ~word && kind() <= Kind::note && payload_bytes() <= kMostPayloadBytes;
  }
  [[nodiscard]] Bytes bytes() const { return std::as_bytes(std::span(this, 1)); }
  [[nodiscard]] Checksum tag(std::uint64_t number, Bytes payload) const {
    return checksum_of(payload) ^ (number << 32 | word);
  }
};

RecordSocket::RecordSocket(Session session) : socket_(std::move(session.socket)) {
  if (session.protection != Protection::encrypted) return;
  sealer_.emplace(session.send_key);
  opener_.emplace(session.receive_key);
}

std::size_t RecordSocket::tag_bytes() const {
  return sealer_ ? Cipher::kTagBytes : sizeof(Checksum);
}

std::size_t RecordSocket::write(std::span<const Bytes> parts) {
  // A note may wait for data to go with. More means that the kernel has had no room.
  if ((unsent_begin_ != 0 || unsent_end_ > kMostCopiedBytes) && !flush()) return 0;
  if (!write_fault_.empty()) return 0;
  const bool is_short = parts.size() == 1 && parts.front().size() <= kMostCopiedBytes;
  return sealer_ || is_short ? write_copied(parts) : write_in_place(parts);
}

std::size_t RecordSocket::write_copied(std::span<const Bytes> parts) {
  std::size_t taken = 0;
  std::size_t records = 0;
  for (Bytes rest : parts) {
    for (; !rest.empty() && records < kMostRecordsWritten; ++records) {
      const std::size_t bytes = std::min(rest.size(), kMostPayloadBytes);
      queue(Kind::data, rest.first(bytes));
      rest = rest.subspan(bytes);
      taken += bytes;
    }
  }
  flush();
  return taken;
}

/// The kernel reads the payloads where they are. Only the record at which it stops is copied.
std::size_t RecordSocket::write_in_place(std::span<const Bytes> parts) {
  struct Joint {
    Checksum tag;  // Of the record before.
    Header header;
  };
  std::array<Joint, kMostRecordsWritten + 1> joints{};
  std::array<Bytes, kMostRecordsWritten> payloads;
  std::array<iovec, 2 * kMostRecordsWritten + 2> gathered;
  gathered[0] = {unsent_.data(), unsent_end_};
  gathered[1] = {&joints[0].header, sizeof(Header)};
  std::size_t records = 0;
  for (Bytes rest : parts) {
    for (; !rest.empty() && records < kMostRecordsWritten; ++records) {
      const Bytes payload = payloads[records] =
          rest.first(std::min(rest.size(), kMostPayloadBytes));
      rest = rest.subspan(payload.size());
      joints[records].header = Header::of(Kind::data, payload.size());
      joints[records + 1].tag = joints[records].header.tag(records_out_ + records, payload);
      gathered[2 * records + 2] = {const_cast<std::byte*>(payload.data()), payload.size()};
      gathered[2 * records + 3] = {&joints[records + 1], sizeof(Joint)};
    }
  }
  if (records == 0) return 0;
  gathered[2 * records + 1].iov_len = sizeof(Checksum);
  const msghdr message{.msg_iov = gathered.data(), .msg_iovlen = 2 * records + 2};
  std::size_t sent = count_sent(sendmsg(fd(), &message, MSG_NOSIGNAL));

  unsent_begin_ = std::min(sent, unsent_end_);
  sent -= unsent_begin_;
  if (is_flushed()) unsent_begin_ = unsent_end_ = 0;
  std::size_t taken = 0;
  for (const Bytes payload : std::span(payloads).first(records)) {
    taken += payload.size();
    if (const std::size_t whole = sizeof(Joint) + payload.size(); sent >= whole) {
      sent -= whole;
      ++records_out_;
      continue;
    }
    queue(Kind::data, payload);
    unsent_begin_ += sent;
    break;
  }
  return taken;
}

void RecordSocket::queue(Kind kind, Bytes payload) {
  const Header header = Header::of(kind, payload.size());
  std::byte* const record = extend_unsent(sizeof header + payload.size() + tag_bytes());
  std::memcpy(record, &header, sizeof header);
  std::byte* const body = record + sizeof header;
  if (sealer_) return sealer_->seal(records_out_++, header.bytes(), payload, body);
  const Checksum tag = header.tag(records_out_++, payload);
  std::memcpy(body, payload.data(), payload.size());
  std::memcpy(body + payload.size(), &tag, sizeof tag);
}

std::byte* RecordSocket::extend_unsent(std::size_t bytes) {
  if (unsent_.size() < unsent_end_ + bytes) unsent_.resize(unsent_end_ + bytes);
  return &unsent_[std::exchange(unsent_end_, unsent_end_ + bytes)];
}

bool RecordSocket::flush() {
  if (!is_flushed() && write_fault_.empty()) {
    unsent_begin_ +=
        count_sent(send(fd(), &unsent_[unsent_begin_], unsent_end_ - unsent_begin_, MSG_NOSIGNAL));
  }
  if (!is_flushed()) return false;
  unsent_begin_ = unsent_end_ = 0;
  return true;
}

std::size_t RecordSocket::count_sent(ssize_t result) {
  if (result >= 0) return static_cast<std::size_t>(result);
  if (!would_block(errno)) write_fault_ = std::generic_category().message(errno);
  return 0;
}

bool RecordSocket::fill() {
  if (!read_fault_.empty()) return false;
  if (unread_begin_ != 0) {
    unread_end_ -= unread_begin_;
    std::memmove(unread_.data(), unread_.data() + std::exchange(unread_begin_, 0), unread_end_);
  }
  if (has_filled_buffer_) {
    unread_.resize(std::clamp(4 * unread_.size(), kLeastReadBytes, kMostReadBytes));
  }
  const ssize_t read = recv(fd(), &unread_[unread_end_], unread_.size() - unread_end_, 0);
  if (read > 0) {
    unread_end_ += static_cast<std::size_t>(read);
  } else if (read == 0) {
    read_fault_ = "it was closed from the other end";
  } else if (!would_block(errno)) {
    read_fault_ = std::generic_category().message(errno);
  }
  has_filled_buffer_ = read > 0 && unread_end_ == unread_.size();
  return read > 0;
}

std::optional<RecordSocket::Record> RecordSocket::next() {
  const std::size_t buffered = unread_end_ - unread_begin_;
  Header header;
  if (buffered < sizeof header) return {};
  std::memcpy(&header, &unread_[unread_begin_], sizeof header);
  if (!header.is_sound()) return note_damage();
  const std::size_t whole = sizeof header + header.payload_bytes() + tag_bytes();
  if (buffered < whole) return {};

  const std::span payload(&unread_[unread_begin_ + sizeof header], header.payload_bytes());
  if (opener_) {
    if (!opener_->open(records_in_, header.bytes(), payload)) return note_damage();
  } else {
    const Checksum tag = header.tag(records_in_, payload);
    if (std::memcmp(&tag, payload.data() + payload.size(), sizeof tag) != 0) return note_damage();
  }
  ++records_in_;
  unread_begin_ += whole;
  return Record{header.kind(), payload};
}

std::nullopt_t RecordSocket::note_damage() {
  is_damaged_ = true;
  read_fault_ = "it delivered damaged data";
  unread_begin_ = unread_end_ = 0;
  return std::nullopt;
}

void RecordSocket::abort() {
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  shutdown(fd(), SHUT_RD);
}

}  // namespace collectives::net
