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
#include <cerrno>
#include <cstring>
#include <memory>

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

std::optional<Endpoint> route_to(const Endpoint& destination) {
  const SocketResult probe = open_socket(destination.family(), SOCK_DGRAM);
  if (!probe.socket || connect(probe.socket.get(), destination.raw(), destination.size()) != 0) {
    return {};
  }
  return Endpoint::of(probe.socket);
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
      addresses.push_back({list->ifa_name, Endpoint(address, sizeof(sockaddr_in)), has_carrier});
    } else if (address->sa_family == AF_INET6 &&
               !IN6_IS_ADDR_LINKLOCAL(&as_ipv6(address).sin6_addr)) {
      addresses.push_back({list->ifa_name, Endpoint(address, sizeof(sockaddr_in6)), has_carrier});
    }
  }
  std::ranges::stable_partition(
      addresses, [](const InterfaceAddress& entry) { return entry.endpoint.family() == AF_INET; });
  return addresses;
}

}  // namespace collectives::net
