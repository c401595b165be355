// Which of UCX's own transports and devices this library lets it use.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace collectives::ucx {

/// A value of UCX_TLS: the transports that may be used, or after a `^` those that may not.
class TransportList {
 public:
  /// Spells out the names that stand for several transports within a host.
  explicit TransportList(const std::string& text);

  /// Takes `name` out, even if the list names it.
  void forbid(const std::string& name);

  /// Takes `name` out, unless the list names it in so many letters.
  void avoid(const std::string& name);

  /// Throws `unsupported` if that leaves nothing.
  void keep_only_rdma();

  [[nodiscard]] bool allows_any(std::initializer_list<std::string_view> names) const;
  [[nodiscard]] std::string text() const;

 private:
  bool excludes_;
  std::vector<std::string> as_given_;
  std::vector<std::string> names_;
};

/// A value of UCX_NET_DEVICES: that interface, and every RDMA port.
std::string devices_with_interface(const std::string& network_interface);

/// Throws `unsupported`, with the reason, if this process plainly can't use RDMA.
void require_rdma();

}  // namespace collectives::ucx
