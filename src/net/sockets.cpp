#include "net/sockets.hpp"

#include <collectives/standard_streams.hpp>

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <memory>
#include <span>

#include "base/forking.hpp"

namespace collectives::net {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr std::size_t kPathOffset = offsetof(sockaddr_un, sun_path);

const sockaddr_in& as_ipv4(const sockaddr* address) {
  return *reinterpret_cast<const sockaddr_in*>(address);
}

const sockaddr_in6& as_ipv6(const sockaddr* address) {
  return *reinterpret_cast<const sockaddr_in6*>(address);
}

std::span<const std::uint8_t> bytes_of(const sockaddr* address) {
  if (address->sa_family == AF_INET6) return as_ipv6(address).sin6_addr.s6_addr;
  return {reinterpret_cast<const std::uint8_t*>(&as_ipv4(address).sin_addr), sizeof(in_addr)};
}

int bits_of_mask(const sockaddr* mask) {
  int bits = 0;
  for (const std::uint8_t byte : bytes_of(mask)) bits += std::popcount(byte);
  return bits;
}

bool is_in_subnet(const Endpoint& endpoint, const Endpoint& subnet, int prefix_bits) {
  if (endpoint.family() != subnet.family()) return false;
  const std::span one = bytes_of(endpoint.raw());
  const std::span other = bytes_of(subnet.raw());
  const auto [mine, its] = std::ranges::mismatch(one, other);
  return mine == one.end() ||
         8 * (mine - one.begin()) + std::countl_zero(static_cast<std::uint8_t>(*mine ^ *its)) >=
             prefix_bits;
}

bool is_exhaustion(int error) {
  return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

void set_option(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

SocketResult open_socket(int family, int type) {
  Descriptor socket = open_unshared([&] { return ::socket(family, type | kSocketFlags, 0); });
  if (socket) return {std::move(socket)};
  if (is_exhaustion(errno)) throw system_error("open a socket", errno);
  return {{}, errno};
}

/// Accepted sockets inherit these options from their listener.
SocketResult open_stream(int family) {
  SocketResult result = open_socket(family, SOCK_STREAM);
  if (result.socket && family != AF_UNIX) {
    set_option(result.socket, IPPROTO_TCP, TCP_NODELAY, 1);
    // On connecting sockets too, whose lingering ports would otherwise block a later listener.
    set_option(result.socket, SOL_SOCKET, SO_REUSEADDR, 1);
  }
  return result;
}

std::vector<Endpoint> look_up(const std::string& host, std::uint16_t port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  reserve_standard_streams();  // The name service opens files and sockets.
  errno = 0;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list) != 0) {
    // Without a descriptor, the name service may say that there is no such name.
    if (const int error = errno; is_exhaustion(error)) throw system_error("resolve " + host, error);
    return {};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);
  std::vector<Endpoint> endpoints;
  for (; list != nullptr; list = list->ai_next)
    endpoints.emplace_back(list->ai_addr, list->ai_addrlen);
  return endpoints;
}

}  // namespace

Endpoint::Endpoint(const sockaddr* address, socklen_t size) : size_(size) {
  std::memcpy(&storage_, address, size);
}

Endpoint Endpoint::local(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return {reinterpret_cast<sockaddr*>(&address), static_cast<socklen_t>(kPathOffset + 1 + length)};
}

std::optional<Endpoint> Endpoint::numeric(const std::string& address, std::uint16_t port) {
  const std::vector<Endpoint> found = look_up(address, port, AI_NUMERICHOST);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::vector<Endpoint> Endpoint::resolve(const std::string& host, std::uint16_t port) {
  return look_up(host, port, 0);
}

Endpoint Endpoint::of(const Descriptor& socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&storage), &size);
  return {reinterpret_cast<sockaddr*>(&storage), size};
}

std::optional<Endpoint> Endpoint::peer_of(int socket) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (getpeername(socket, address, &size) != 0) return {};
  if (storage.ss_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&as_ipv6(address).sin6_addr)) {
    return Endpoint(address, size);
  }
  sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = as_ipv6(address).sin6_port};
  std::memcpy(&ipv4.sin_addr, bytes_of(address).last<sizeof(in_addr)>().data(), sizeof(in_addr));
  return Endpoint(reinterpret_cast<sockaddr*>(&ipv4), sizeof ipv4);
}

std::string Endpoint::address() const {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(raw(), size_, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

std::uint16_t Endpoint::port() const {
  return ntohs(family() == AF_INET ? as_ipv4(raw()).sin_port : as_ipv6(raw()).sin6_port);
}

bool Endpoint::is_loopback() const {
  if (family() == AF_INET) return ntohl(as_ipv4(raw()).sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
  return IN6_IS_ADDR_LOOPBACK(&as_ipv6(raw()).sin6_addr);
}

std::string Endpoint::text() const {
  if (family() == AF_UNIX) {
    const char* name = reinterpret_cast<const char*>(&storage_) + kPathOffset + 1;
    return "@" + std::string(name, size_ - kPathOffset - 1);
  }
  return (family() == AF_INET ? address() : "[" + address() + "]") + ":" + std::to_string(port());
}

SocketResult bind_at(const Endpoint& endpoint) {
  SocketResult result = open_stream(endpoint.family());
  if (!result.socket) return result;
  if (endpoint.family() == AF_INET6) set_option(result.socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(result.socket.get(), endpoint.raw(), endpoint.size()) != 0) return {{}, errno};
  return result;
}

SocketResult listen_at(const Endpoint& endpoint) {
  SocketResult result = bind_at(endpoint);
  if (result.socket && listen(result.socket.get(), SOMAXCONN) != 0) return {{}, errno};
  return result;
}

SocketResult start_connecting(const Endpoint& endpoint) {
  SocketResult result = open_stream(endpoint.family());
  if (result.socket && connect(result.socket.get(), endpoint.raw(), endpoint.size()) != 0 &&
      errno != EINPROGRESS && errno != EINTR) {
    return {{}, errno};
  }
  return result;
}

SocketResult accept_from(const Descriptor& listener) {
  Descriptor socket =
      open_unshared([&] { return accept4(listener.get(), nullptr, nullptr, kSocketFlags); });
  if (socket) return {std::move(socket)};
  if (is_exhaustion(errno)) throw system_error("accept a connection", errno);
  return {{}, errno};
}

bool is_stalled(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_retransmits != 0;
}

std::optional<Endpoint> route_to(const Endpoint& destination) {
  const SocketResult probe = open_socket(destination.family(), SOCK_DGRAM);
  if (!probe.socket || connect(probe.socket.get(), destination.raw(), destination.size()) != 0) {
    return {};
  }
  return Endpoint::of(probe.socket);
}

bool is_public(const Endpoint& endpoint) {
  constexpr auto kPrivate = std::to_array<std::pair<const char*, int>>({{"10.0.0.0", 8},
                                                                        {"100.64.0.0", 10},
                                                                        {"127.0.0.0", 8},
                                                                        {"169.254.0.0", 16},
                                                                        {"172.16.0.0", 12},
                                                                        {"192.168.0.0", 16},
                                                                        {"::1", 128},
                                                                        {"fc00::", 7},
                                                                        {"fe80::", 10}});
  for (const auto& [address, bits] : kPrivate) {
    const std::optional<Endpoint> subnet = Endpoint::numeric(address, 0);
    if (subnet && is_in_subnet(endpoint, *subnet, bits)) return false;
  }
  return std::ranges::none_of(interface_addresses(), [&](const InterfaceAddress& own) {
    return is_in_subnet(endpoint, own.endpoint, own.prefix_bits);
  });
}

std::vector<InterfaceAddress> interface_addresses() {
  ifaddrs* list = nullptr;
  reserve_standard_streams();
  if (getifaddrs(&list) != 0) throw system_error("list the network interfaces", errno);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);

  std::vector<InterfaceAddress> addresses;
  for (; list != nullptr; list = list->ifa_next) {
    const sockaddr* address = list->ifa_addr;
    if (address == nullptr || (list->ifa_flags & IFF_UP) == 0) continue;
    const bool has_carrier = (list->ifa_flags & IFF_RUNNING) != 0;
    if (address->sa_family == AF_INET) {
      addresses.push_back({list->ifa_name, Endpoint(address, sizeof(sockaddr_in)), has_carrier,
                           bits_of_mask(list->ifa_netmask)});
    } else if (address->sa_family == AF_INET6 &&
               !IN6_IS_ADDR_LINKLOCAL(&as_ipv6(address).sin6_addr)) {
      addresses.push_back({list->ifa_name, Endpoint(address, sizeof(sockaddr_in6)), has_carrier,
                           bits_of_mask(list->ifa_netmask)});
    }
  }
  std::ranges::stable_partition(
      addresses, [](const InterfaceAddress& entry) { return entry.endpoint.family() == AF_INET; });
  return addresses;
}

}  // namespace collectives::net
