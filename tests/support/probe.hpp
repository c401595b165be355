#pragma once

#include <collectives/transport.hpp>

#include <atomic>
#include <optional>

namespace collectives::testing {

/// How a wrapped transport differs from the real one.
struct Probe {
  /// A window of 4 KiB, so that small buffers already take many chunks.
  bool small_chunks = false;

  /// Chunks as long as the window, on the real channels: nothing below applies.
  bool large_chunks = false;

  /// The chunks that it has between hosts.
  bool far = false;

  /// Told of each message once it is sent to, or received from, a peer.
  std::function<void(Direction, Peer, std::size_t bytes)> on_message{};

  /// Runs whenever a message has been lent, before it is read.
  std::function<void()> on_lent{};

  /// Asked before each attempt to send, with its first peer. If it gives an answer, the
  /// attempt ends with that, and sends nothing.
  std::function<std::optional<Progress>(Peer)> on_send{};

  /// Nothing is sent while it is true.
  const std::atomic<bool>* stalls = nullptr;
};

std::unique_ptr<Transport> with_probe(std::unique_ptr<Transport> transport, Probe probe);

}  // namespace collectives::testing
