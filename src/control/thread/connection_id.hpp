#pragma once

#include "net/handshake.hpp"

namespace collectives::control {

/// Names one connection of this member.
struct ConnectionId {
  std::uint64_t group = 0;    ///< GroupView::connection_set() of a lane; 0 for a control link.
  std::uint64_t channel = 0;  ///< 0 for a control link.
  MemberId peer = 0;

  /// Of one that has been accepted.
  static ConnectionId of(const net::Purpose& purpose) {
    return {purpose.group, purpose.channel, purpose.from};
  }

  friend auto operator<=>(const ConnectionId&, const ConnectionId&) = default;
};

}  // namespace collectives::control
