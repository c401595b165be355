// A unique id holds the address of a rendezvous, and the job's secret.
#pragma once

#include <string>

#include "abi.hpp"

namespace collectives::nccl {

struct Invitation {
  std::string rendezvous;
  std::string secret;
};

/// The process keeps the id's port until release_port().
UniqueId make_unique_id();

/// Throws unless make_unique_id() has made it, in any process.
Invitation read_unique_id(const UniqueId& id);

/// Does nothing if another process has made the id.
void release_port(const Invitation& invitation);

}  // namespace collectives::nccl
