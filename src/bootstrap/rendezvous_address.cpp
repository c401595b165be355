#include "bootstrap/rendezvous_address.hpp"

#include "bootstrap/environment.hpp"
#include "net/sockets.hpp"

namespace collectives::bootstrap {
namespace {

using Scheme = RendezvousAddress::Scheme;

constexpr std::size_t kLongestLocalName = 64;

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<RendezvousAddress> parse_host_and_port(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return {};
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string_view::npos) {
    return {};
  }
  const auto port = parse_integer(text.substr(colon + 1), 1, 65535);
  if (!port || host.empty() || host.find_first_of("/[] ") != std::string_view::npos) return {};
  return RendezvousAddress{Scheme::tcp, std::string(host), static_cast<std::uint16_t>(*port)};
}

std::vector<RendezvousAddress> parse_hosts(std::string_view text) {
  std::vector<RendezvousAddress> hosts;
  while (true) {
    const std::size_t comma = text.find(',');
    const auto address = parse_host_and_port(trimmed(text.substr(0, comma)));
    if (!address) return {};
    hosts.push_back(*address);
    if (comma == std::string_view::npos) return hosts;
    text.remove_prefix(comma + 1);
  }
}

}  // namespace

bool RendezvousAddress::is_confined_to_host() const {
  if (scheme != Scheme::tcp) return scheme == Scheme::local;
  const auto numeric = net::Endpoint::numeric(name, 0);
  return numeric ? numeric->is_loopback() : name == "localhost";
}

std::vector<RendezvousAddress> parse_rendezvous(std::string_view text) {
  if (take_prefix(text, "tcp://")) return parse_hosts(text);
  if (take_prefix(text, "file://")) {
    if (text.starts_with('/')) return {{Scheme::file, std::string(text)}};
  } else if (take_prefix(text, "local://")) {
    if (!text.empty() && text.size() <= kLongestLocalName) {
      return {{Scheme::local, std::string(text)}};
    }
  }
  return {};
}

}  // namespace collectives::bootstrap
