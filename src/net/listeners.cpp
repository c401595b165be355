#include "net/listeners.hpp"

#include <cerrno>

#include "base/fail.hpp"
#include "net/key.hpp"

namespace collectives::net {
namespace {

/// On the first of the addresses that this host has.
SocketResult listen_at_one_of(const std::vector<std::string>& addresses, std::uint16_t port) {
  SocketResult result{{}, EAFNOSUPPORT};
  for (const std::string& address : addresses) {
    if (const auto endpoint = Endpoint::numeric(address, port)) result = listen_at(*endpoint);
    if (result.socket || result.error == EADDRINUSE) break;
  }
  return result;
}

Descriptor open_tcp_listener(const Reachability& reachability) {
  SocketResult result;
  if (!reachability.network_interface.empty()) {
    result = listen_at_one_of({address_of_interface(reachability.network_interface)}, 0);
  } else {
    result =
        reachability.one_host ? listen_at_one_of({"127.0.0.1", "::1"}, 0) : listen_everywhere(0);
  }
  if (!result.socket) throw system_error("listen for TCP connections", result.error);
  // Holding this socket meanwhile makes the kernel pick another port.
  if (Endpoint::of(result.socket).port() == reachability.reserved_port) {
    return open_tcp_listener(reachability);
  }
  return std::move(result.socket);
}

void offer_addresses(const Reachability& reachability, const Endpoint& bound, Contact& contact) {
  if (reachability.one_host || !reachability.network_interface.empty()) {
    contact.local_address = bound.address();
    contact.addresses = {bound.address()};
    return;
  }
  // A route through loopback says only that the rendezvous is on this host.
  const bool routed = reachability.route && !reachability.route->is_loopback();
  if (routed) contact.addresses = {reachability.route->address()};
  for (const InterfaceAddress& entry : interface_addresses()) {
    const Endpoint& endpoint = entry.endpoint;
    if (endpoint.family() == AF_INET6 && bound.family() != AF_INET6) continue;
    if (!endpoint.is_loopback()) {
      if (!routed) contact.addresses.push_back(endpoint.address());
    } else if (contact.local_address.empty()) {
      contact.local_address = endpoint.address();
    }
  }
  if (contact.local_address.empty() && !contact.addresses.empty()) {
    contact.local_address = contact.addresses.front();
  }
}

}  // namespace

std::vector<Endpoint> endpoints_of(const Contact& contact, SocketKind kind,
                                   const std::string& own_domain) {
  const bool near = contact.domain == own_domain;
  if (near && kind == SocketKind::local) return {Endpoint::local(contact.local_name)};
  std::vector<Endpoint> endpoints;
  for (const std::string& address : near ? std::vector{contact.local_address} : contact.addresses) {
    if (const auto endpoint = Endpoint::numeric(address, contact.port))
      endpoints.push_back(*endpoint);
  }
  return endpoints;
}

Listeners open_listeners(const Reachability& reachability) {
  Listeners listeners;
  Contact& contact = listeners.contact;
  contact.domain = local_domain();
  contact.local_name = std::string(kListenerPrefix) + random_name();
  SocketResult local = listen_at(Endpoint::local(contact.local_name));
  if (!local.socket) throw system_error("listen on a Unix socket", local.error);
  listeners.sockets.push_back(std::move(local.socket));

  listeners.sockets.push_back(open_tcp_listener(reachability));
  const Endpoint bound = Endpoint::of(listeners.sockets.back());
  contact.port = bound.port();
  offer_addresses(reachability, bound, contact);
  return listeners;
}

Descriptor reserve_port(const std::string& network_interface, Contact& contact) {
  const Reachability reachability{.network_interface = network_interface};
  // The listener closes at once, and has only found the port.
  const Endpoint bound = Endpoint::of(open_tcp_listener(reachability));
  SocketResult reservation = bind_at(bound);
  if (!reservation.socket) throw system_error("reserve " + bound.text(), reservation.error);
  contact.domain = local_domain();
  contact.port = bound.port();
  offer_addresses(reachability, bound, contact);
  return std::move(reservation.socket);
}

std::string address_of_interface(const std::string& name) {
  std::string known;
  for (const InterfaceAddress& entry : interface_addresses()) {
    if (entry.interface == name) return entry.endpoint.address();
    known += (known.empty() ? "" : ", ") + entry.interface + " (" + entry.endpoint.address() + ")";
  }
  fail(
      ErrorCode::invalid_argument,
      "COLLECTIVES_INTERFACE (or the option network_interface) is \"{}\", but no such interface is "
      "up and has an address. This host has: {}.",
      name, known);
}

SocketResult listen_everywhere(std::uint16_t port) {
  return listen_at_one_of({"::", "0.0.0.0"}, port);
}

}  // namespace collectives::net
