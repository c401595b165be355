// Addresses and stream sockets. Every socket here is non-blocking and closes on exec.
#pragma once

#include <collectives/descriptor.hpp>

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>

namespace collectives::net {

class Endpoint {
 public:
  /// An abstract Unix socket, which leaves no file.
  static Endpoint local(const std::string& name);

  /// Empty unless `address` is a numeric IPv4 or IPv6 address.
  static std::optional<Endpoint> numeric(const std::string& address, std::uint16_t port);

  /// May block on the name service. Empty if the name does not resolve.
  static std::vector<Endpoint> resolve(const std::string& host, std::uint16_t port);

  /// The address of the socket's own end.
  static Endpoint of(const Descriptor& socket);

  /// The address of its other end, while it is connected. One of IPv4 is given as such, even to a
  /// socket of IPv6.
  static std::optional<Endpoint> peer_of(int socket);

  Endpoint(const sockaddr* address, socklen_t size);

  [[nodiscard]] const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t size() const { return size_; }
  [[nodiscard]] int family() const { return storage_.ss_family; }

  // For IP endpoints.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] bool is_loopback() const;

  [[nodiscard]] std::string text() const;

 private:
  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

/// A socket, or the errno value that says why there is none. A lack of descriptors or memory
/// throws.
struct SocketResult {
  Descriptor socket;
  int error = 0;
};

/// `::` takes IPv4 connections too.
SocketResult listen_at(const Endpoint& endpoint);

/// Keeps the kernel from handing out the port, and leaves it free to listen_at().
SocketResult bind_at(const Endpoint& endpoint);

/// The connection may still be under way: the socket turns readable if it fails.
SocketResult start_connecting(const Endpoint& endpoint);

SocketResult accept_from(const Descriptor& listener);

/// Whether the kernel has had to send something again, and has heard nothing since. Its tries then
/// come ever further apart.
bool is_stalled(int socket);

/// This host's address on the route to `destination`. It sends no packet.
std::optional<Endpoint> route_to(const Endpoint& destination);

/// Whether the address is neither private nor on one of this host's subnets.
bool is_public(const Endpoint& endpoint);

struct InterfaceAddress {
  std::string interface;
  Endpoint endpoint;
  bool has_carrier = true;
  int prefix_bits = 0;  ///< Of its subnet.
};

/// Of the interfaces that are up, IPv4 first, without link-local ones.
std::vector<InterfaceAddress> interface_addresses();

}  // namespace collectives::net
