#include "control/thread/byte_streams.hpp"

#include <sys/socket.h>

#include <cerrno>

namespace collectives::control {
namespace {

std::optional<std::size_t> bytes_moved(ssize_t result) {
  if (result > 0) return result;
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  return {};
}

}  // namespace

LocalStream::LocalStream(net::EventLoop& loop, Descriptor socket)
    : socket_(std::move(socket)),
      watch_(loop, socket_.get(), [this] { watch_.want_writable(false); }) {}

std::optional<std::size_t> LocalStream::write(std::span<const std::byte> bytes) {
  const auto written = bytes_moved(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
  if (written && *written < bytes.size()) watch_.want_writable(true);
  return written;
}

std::optional<std::size_t> LocalStream::read(std::span<std::byte> bytes) {
  return bytes_moved(recv(socket_.get(), bytes.data(), bytes.size(), 0));
}

RemoteStream::RemoteStream(std::shared_ptr<net::Reconnector> reconnector,
                           net::EventLoop::Handler on_ready)
    : reconnector_(std::move(reconnector)), stream_(*reconnector_->stream()) {
  reconnector_->attend(std::move(on_ready));
}

RemoteStream::~RemoteStream() {
  reconnector_->detach();
  stream_.close();
}

std::optional<std::size_t> RemoteStream::write(std::span<const std::byte> bytes) {
  std::size_t written = 0;
  while (written < bytes.size()) {
    const std::size_t taken = stream_.write({}, bytes.subspan(written), /*lasts=*/false);
    if (taken == 0) break;
    written += taken;
  }
  if (!stream_.flush()) reconnector_->await_room();
  if (written == 0 && !stream_.fault(Direction::send).empty()) return {};
  return written;
}

std::optional<std::size_t> RemoteStream::read(std::span<std::byte> bytes) {
  const std::size_t read = stream_.read(bytes);
  if (read == 0 && !stream_.fault(Direction::receive).empty()) return {};
  return read;
}

}  // namespace collectives::control
