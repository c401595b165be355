#include "oob_socket.hpp"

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
  if (frame.bytes > kLongestFrameBytes) ended_ = true;
  if (!fill_to(sizeof frame + frame.bytes)) return {};
  filled_ = 0;
  return Received{frame, std::span(incoming_).subspan(sizeof frame, frame.bytes)};
}

void OobSocket::hang_up() {
  if (!std::exchange(hung_up_, true)) shutdown(fd(), SHUT_WR);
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
