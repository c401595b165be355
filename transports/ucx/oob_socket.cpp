#include "oob_socket.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>

namespace collectives::ucx {
namespace {

bool must_wait(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

/// EPIPE comes only after the peer's orderly end.
bool is_reset(ssize_t result) { return result < 0 && errno != EPIPE; }

}  // namespace

void OobSocket::write(Frame frame, std::span<const std::byte> payload) {
  frame.bytes = static_cast<std::uint32_t>(payload.size());
  frame.payload_hash = XXH3_64bits(payload.data(), payload.size());
  frame.own_hash = frame.hash();
  const std::size_t start = outgoing_.size();
  outgoing_.resize(start + sizeof frame);
  std::memcpy(&outgoing_[start], &frame, sizeof frame);
  outgoing_.insert(outgoing_.end(), payload.begin(), payload.end());
  flush();
}

bool OobSocket::flush() {
  if (outgoing_.empty() || hung_up_ || was_reset_) return false;
  const ssize_t written = send(fd(), outgoing_.data(), outgoing_.size(), MSG_NOSIGNAL);
  if (written < 0) {
    if (must_wait(written)) return false;
    was_reset_ = is_reset(written);
    if (!was_reset_) hang_up();
    return false;
  }
  outgoing_.erase(outgoing_.begin(), outgoing_.begin() + written);
  return outgoing_.empty();
}

std::optional<OobSocket::Received> OobSocket::read() {
  Frame frame;
  if (!fill_to(sizeof frame)) return {};
  std::memcpy(&frame, incoming_.data(), sizeof frame);
  if (frame.own_hash != frame.hash() || frame.bytes > kLongestFrameBytes) reset();
  if (!fill_to(sizeof frame + frame.bytes)) return {};
  filled_ = 0;
  const std::span payload = std::span(incoming_).subspan(sizeof frame, frame.bytes);
  if (frame.payload_hash == XXH3_64bits(payload.data(), payload.size())) {
    return Received{frame, payload};
  }
  reset();
  return {};
}

// An orderly end would tell the peer that this process has gone.
void OobSocket::reset() {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  socket_ = Descriptor();
  ended_ = was_reset_ = true;
}

void OobSocket::hang_up() {
  if (!std::exchange(hung_up_, true) && socket_) shutdown(fd(), SHUT_WR);
}

bool OobSocket::is_delivering() const {
  constexpr int kEndMark = 1;  // TCP counts it as a byte.
  int unacknowledged = 0;
  return !ended_ && ioctl(fd(), SIOCOUTQ, &unacknowledged) == 0 && unacknowledged > kEndMark;
}

bool OobSocket::fill_to(std::size_t bytes) {
  while (!ended_ && filled_ < bytes) {
    if (incoming_.size() < bytes) incoming_.resize(bytes);
    const ssize_t got = recv(fd(), &incoming_[filled_], bytes - filled_, 0);
    if (must_wait(got)) return false;
    if (got <= 0) {
      was_reset_ |= is_reset(got);
      ended_ = true;
    } else {
      filled_ += static_cast<std::size_t>(got);
    }
  }
  return !ended_;
}

}  // namespace collectives::ucx
