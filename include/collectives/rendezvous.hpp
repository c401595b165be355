// For ranks that have no launcher to tell them where to meet, but a way to pass bytes from one of
// them to all.
#pragma once

#include <collectives/descriptor.hpp>

#include <string>

namespace collectives {

/// What every rank needs for its CreateOptions.
struct ReservedRendezvous {
  std::string rendezvous;  ///< tcp://address:port
  std::string secret;      ///< Random, and 32 characters long.

  /// Keeps the system from giving the port to anyone else. Drop it once the job has formed.
  Descriptor reservation;
};

/// Picks a port of this host, where at least one rank of the job must run. COLLECTIVES_INTERFACE,
/// GLOO_SOCKET_IFNAME or NCCL_SOCKET_IFNAME chooses the address. Without those it is the first that
/// is neither loopback nor a container's bridge, if there is one.
COLLECTIVES_API ReservedRendezvous reserve_rendezvous();

}  // namespace collectives
