// GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME, which stand in for COLLECTIVES_INTERFACE so that a job
// that moves from those libraries stays on its network.
#pragma once

#include <span>
#include <vector>

#include "bootstrap/environment.hpp"
#include "net/sockets.hpp"

namespace collectives::bootstrap {

inline constexpr const char* kGlooInterfaces = "GLOO_SOCKET_IFNAME";
inline constexpr const char* kNcclInterfaces = "NCCL_SOCKET_IFNAME";

class InterfaceFilter {
 public:
  /// From the first of the two variables that names any interface.
  static std::optional<InterfaceFilter> read(const Environment& environment);

  /// Passes over the bridges of containers and virtual machines, whose address many hosts share.
  static InterfaceFilter without_bridges() { return {kNcclInterfaces, "^docker,br-,virbr,cni"}; }

  /// Of the interfaces that pass and have a carrier, the one that comes first in the variable, and
  /// then among `addresses`. Loopback comes last. Throws `invalid_argument` if there is none.
  [[nodiscard]] std::string choose(std::span<const net::InterfaceAddress> addresses) const;

  /// Such as NCCL_SOCKET_IFNAME=^docker,lo.
  [[nodiscard]] std::string text() const { return std::string(variable_) + "=" + value_; }

 private:
  InterfaceFilter(const char* variable, std::string_view value);

  const char* variable_;
  std::string value_;
  bool excludes_ = false;
  bool is_exact_ = true;  // Otherwise the names are prefixes.
  std::vector<std::string> names_;
};

}  // namespace collectives::bootstrap
