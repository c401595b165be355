#include "net/record_socket.hpp"

#include <collectives/transport.hpp>

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "net/checksum.hpp"

namespace collectives::net {
namespace {

using Checksum = std::uint64_t;

// Of one system call.
constexpr std::size_t kMostRecordsWritten = 8;

// The buffer takes the start of a record, and all of one that is not worth a second system call.
constexpr std::size_t kLeastReadBytes = std::size_t{4} << 10;
constexpr std::size_t kMostReadBytes = std::size_t{36} << 10;

// After a payload that is read in place: enough for a note, an envelope and the next tags.
constexpr std::size_t kLookaheadBytes = 512;

bool would_block(int error) { return error == EAGAIN || error == EINTR; }

Bytes segment_of(Bytes payload, std::size_t index) {
  const Bytes rest = payload.subspan(index * RecordSocket::kSegmentBytes);
  return rest.first(std::min(rest.size(), RecordSocket::kSegmentBytes));
}

}  // namespace

RecordSocket::Header RecordSocket::Header::of(Kind kind, std::size_t payload_bytes) {
  const auto word =
      static_cast<std::uint32_t>(static_cast<std::size_t>(kind) << 24 | payload_bytes);
  return {word, ~word};
}

std::size_t RecordSocket::Header::segments() const {
  return (payload_bytes() + kSegmentBytes - 1) / kSegmentBytes;
}

bool RecordSocket::Header::is_sound() const {
  return complement == ~word && kind() <= Kind::note && segments() != 0 &&
         segments() <= kMostSegments;
}

Checksum RecordSocket::Header::checksum(std::uint64_t number, Bytes segment) const {
  return checksum_of(segment) ^ (number << 32 | word);
}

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

  std::array<Bytes, kMostRecordsWritten> payloads;
  std::size_t records = 0;
  std::size_t bytes = 0;
  for (const Bytes part : parts) {
    if (records == payloads.size() || bytes >= kMostPayloadBytes) break;
    if (part.empty()) continue;
    payloads[records] = part.first(std::min(part.size(), kMostPayloadBytes));
    bytes += payloads[records++].size();
  }
  const std::span taken = std::span(payloads).first(records);
  try {
    return sealer_ || bytes <= kMostCopiedBytes ? write_copied(taken) : write_in_place(taken);
  } catch (...) {
    write_fault_ = "a write threw";  // The caller cannot know how much has been taken.
    throw;
  }
}

std::size_t RecordSocket::write_copied(std::span<const Bytes> payloads) {
  std::size_t taken = 0;
  for (const Bytes payload : payloads) {
    queue(Kind::data, payload);
    taken += payload.size();
  }
  flush();
  return taken;
}

/// The kernel reads the payloads where they are. Only the record at which it stops is copied.
std::size_t RecordSocket::write_in_place(std::span<const Bytes> payloads) {
  struct Prefix {
    Header header;
    std::array<Checksum, kMostSegments> tags;

    [[nodiscard]] Bytes bytes() const {
      return std::as_bytes(std::span(this, 1))
          .first(sizeof header + header.segments() * sizeof(Checksum));
    }
  };
  std::array<Prefix, kMostRecordsWritten> prefixes;
  std::array<iovec, 2 * kMostRecordsWritten + 1> gathered;
  msghdr message{.msg_iov = gathered.data()};
  const auto gather = [&](Bytes bytes) {
    gathered[message.msg_iovlen++] = {const_cast<std::byte*>(bytes.data()), bytes.size()};
  };
  gather({unsent_.data(), unsent_end_});
  std::uint64_t number = segments_out_;
  for (std::size_t record = 0; record < payloads.size(); ++record) {
    auto& [header, tags] = prefixes[record];
    header = Header::of(Kind::data, payloads[record].size());
    for (std::size_t index = 0; index < header.segments(); ++index) {
      tags[index] = header.checksum(number++, segment_of(payloads[record], index));
    }
    gather(prefixes[record].bytes());
    gather(payloads[record]);
  }
  std::size_t sent = count_sent(sendmsg(fd(), &message, MSG_NOSIGNAL));

  unsent_begin_ = std::min(sent, unsent_end_);
  sent -= unsent_begin_;
  if (is_flushed()) unsent_begin_ = unsent_end_ = 0;
  std::size_t taken = 0;
  for (std::size_t record = 0; record < payloads.size(); ++record) {
    for (const Bytes part : {prefixes[record].bytes(), payloads[record]}) {
      const Bytes rest = part.subspan(std::min(sent, part.size()));
      sent -= part.size() - rest.size();
      if (!rest.empty()) copy_bytes(extend_unsent(rest.size()), rest.data(), rest.size());
    }
    segments_out_ += prefixes[record].header.segments();
    taken += payloads[record].size();
    if (!is_flushed()) break;
  }
  return taken;
}

void RecordSocket::queue(Kind kind, Bytes payload) {
  const Header header = Header::of(kind, payload.size());
  const std::size_t prefix_bytes = sizeof header + header.segments() * tag_bytes();
  std::byte* const record = extend_unsent(prefix_bytes + payload.size());
  std::memcpy(record, &header, sizeof header);
  for (std::size_t index = 0; index < header.segments(); ++index) {
    const Bytes segment = segment_of(payload, index);
    std::byte* const tag = record + sizeof header + index * tag_bytes();
    std::byte* const body = record + prefix_bytes + index * kSegmentBytes;
    if (sealer_) {
      sealer_->seal(segments_out_++, header.bytes(), segment, body, tag);
    } else {
      const Checksum checksum = header.checksum(segments_out_++, segment);
      std::memcpy(tag, &checksum, sizeof checksum);
      std::memcpy(body, segment.data(), segment.size());
    }
  }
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

void RecordSocket::move_unread_to_front() {
  if (unread_begin_ == 0) return;
  unread_end_ -= unread_begin_;
  std::memmove(unread_.data(), unread_.data() + std::exchange(unread_begin_, 0), unread_end_);
}

std::size_t RecordSocket::count_read(ssize_t result) {
  if (result > 0) return static_cast<std::size_t>(result);
  if (result == 0) {
    read_fault_ = "it was closed from the other end";
  } else if (!would_block(errno)) {
    read_fault_ = std::generic_category().message(errno);
  }
  return 0;
}

bool RecordSocket::fill() {
  if (!read_fault_.empty()) return false;
  move_unread_to_front();
  if (has_filled_buffer_) {
    unread_.resize(std::clamp(4 * unread_.size(), kLeastReadBytes, kMostReadBytes));
  }
  const std::size_t read =
      count_read(recv(fd(), &unread_[unread_end_], unread_.size() - unread_end_, 0));
  unread_end_ += read;
  has_filled_buffer_ = unread_end_ == unread_.size();
  return read != 0;
}

std::optional<RecordSocket::Segment> RecordSocket::next() {
  if (payload_left_ == 0 && !start_record()) return {};
  if (unread_end_ - unread_begin_ < segment_bytes()) return {};
  const std::span segment(&unread_[unread_begin_], segment_bytes());
  if (!accept(segment)) return {};
  unread_begin_ += segment.size();
  return Segment{header_.kind(), segment};
}

bool RecordSocket::can_read_into(std::size_t bytes) const {
  return payload_left_ != 0 && header_.kind() == Kind::data && segment_bytes() <= bytes &&
         read_fault_.empty();
}

std::optional<std::size_t> RecordSocket::read_into(std::span<std::byte> into) {
  into = into.first(into.size() >= payload_left_ ? payload_left_
                                                 : into.size() / kSegmentBytes * kSegmentBytes);
  // Between calls the buffer holds the start of the next segment, since `into` may be another.
  move_unread_to_front();
  unread_.resize(kMostReadBytes);
  const std::size_t started = unread_end_;
  std::array scattered{iovec{into.data() + started, into.size() - started},
                       iovec{&unread_[started], kLookaheadBytes}};
  msghdr message{.msg_iov = scattered.data(), .msg_iovlen = scattered.size()};
  const std::size_t end = started + count_read(recvmsg(fd(), &message, 0));
  if (end == started) return {};
  std::memcpy(into.data(), unread_.data(), started);

  std::size_t done = 0;
  while (done < into.size() && done + segment_bytes() <= end) {
    const std::span segment = into.subspan(done, segment_bytes());
    if (!accept(segment)) return done;
    done += segment.size();
  }
  unread_begin_ = done == into.size() ? started : 0;
  unread_end_ = unread_begin_ + end - done;
  if (done != into.size()) std::memcpy(unread_.data(), into.data() + done, end - done);
  return done;
}

/// Returns whether its header and its tags have come.
bool RecordSocket::start_record() {
  const std::size_t buffered = unread_end_ - unread_begin_;
  if (buffered < sizeof header_) return false;
  std::memcpy(&header_, &unread_[unread_begin_], sizeof header_);
  if (!header_.is_sound()) return note_damage();
  const std::size_t tags_bytes = header_.segments() * tag_bytes();
  if (buffered < sizeof header_ + tags_bytes) return false;
  std::memcpy(tags_.data(), &unread_[unread_begin_ + sizeof header_], tags_bytes);
  unread_begin_ += sizeof header_ + tags_bytes;
  payload_left_ = header_.payload_bytes();
  return true;
}

/// Checks or decrypts the next segment.
bool RecordSocket::accept(std::span<std::byte> segment) {
  const std::size_t index = (header_.payload_bytes() - payload_left_) / kSegmentBytes;
  std::byte* const tag = &tags_[index * tag_bytes()];
  if (opener_) {
    if (!opener_->open(segments_in_, header_.bytes(), segment, tag)) return note_damage();
  } else {
    const Checksum checksum = header_.checksum(segments_in_, segment);
    if (std::memcmp(&checksum, tag, sizeof checksum) != 0) return note_damage();
  }
  ++segments_in_;
  payload_left_ -= segment.size();
  return true;
}

/// Returns false.
bool RecordSocket::note_damage() {
  is_damaged_ = true;
  read_fault_ = "it delivered damaged data";
  unread_begin_ = unread_end_ = payload_left_ = 0;
  return false;
}

void RecordSocket::abort() {
  const linger reset{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  shutdown(fd(), SHUT_RD);
}

}  // namespace collectives::net
