#pragma once

#include <collectives/communicator.hpp>

#include <array>

namespace collectives::experts {

/// Host memory for the rows that leave, in area 0, and for those that arrive, in area 1. Ranks on
/// this host read it in place.
class Staging {
 public:
  explicit Staging(Communicator& comm) : comm_(comm) {}

  /// An area that grows loses its contents.
  std::span<std::byte> get(int area, std::size_t bytes);

 private:
  Communicator& comm_;
  std::array<Allocation<std::byte>, 2> shared_;
  std::array<std::vector<std::byte>, 2> unshared_;  // If the host gives no such memory.
};

}  // namespace collectives::experts
