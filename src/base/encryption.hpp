#pragma once

namespace collectives {

/// When a process asks for a TCP connection to be encrypted. It is if either end asks.
enum class Encryption {
  never,
  automatic,  ///< Towards a public address.
  always,
};

}  // namespace collectives
