// The ByteStreams of a process, all on its event loop.
#pragma once

#include "control/protocol/connection.hpp"
#include "net/reconnector.hpp"

namespace collectives::control {

/// A Unix socket. It wakes its owner by ending the turn of the loop.
class LocalStream final : public ByteStream {
 public:
  LocalStream(net::EventLoop& loop, Descriptor socket);

  std::optional<std::size_t> write(std::span<const std::byte> bytes) override;
  std::optional<std::size_t> read(std::span<std::byte> bytes) override;

 private:
  Descriptor socket_;
  net::EventLoop::Watch watch_;
};

/// A stream over TCP, which outlasts its connections.
class RemoteStream final : public ByteStream {
 public:
  /// `on_ready` wakes the owner, and may destroy this.
  explicit RemoteStream(
      std::shared_ptr<net::Reconnector> reconnector, net::EventLoop::Handler on_ready = [] {});
  ~RemoteStream() override;

  std::optional<std::size_t> write(std::span<const std::byte> bytes) override;
  std::optional<std::size_t> read(std::span<std::byte> bytes) override;

 private:
  std::shared_ptr<net::Reconnector> reconnector_;
  net::ResumableStream& stream_;
};

}  // namespace collectives::control
