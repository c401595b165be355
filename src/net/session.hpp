#pragma once

#include <collectives/descriptor.hpp>

#include <tuple>

#include "net/key.hpp"

namespace collectives::net {

/// What guards the bytes of a connection.
enum class Protection : std::uint8_t {
  none,  ///< A Unix socket.
  checked,
  encrypted,
};

/// Marks a connection as one of those that carry a ResumableStream in turn.
struct Resumption {
  std::uint64_t stream = 0;   ///< Names the stream where the connection's purpose does not.
  std::uint64_t attempt = 0;  ///< Above that of every connection the dialer knows of. 0: no stream.

  static auto fields(auto& self) { return std::tie(self.stream, self.attempt); }
};

/// A connection whose handshake has succeeded, or none.
struct Session {
  Descriptor socket{};
  Protection protection = Protection::none;
  Resumption resumption{};

  // Of this connection alone.
  Digest send_key{};
  Digest receive_key{};

  explicit operator bool() const { return static_cast<bool>(socket); }
};

}  // namespace collectives::net
