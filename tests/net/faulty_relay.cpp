#include "faulty_relay.hpp"

#include <cerrno>

namespace collectives::testing {

FaultyRelay::FaultyRelay(net::EventLoop& loop, net::Endpoint target, std::mt19937_64& random)
    : loop_(loop),
      target_(target),
      random_(random),
      listener_(net::listen_at(net::Endpoint::resolve("127.0.0.1", 0).at(0)).socket),
      watch_(std::in_place, loop, listener_.get(), [this] { accept(); }) {}

void FaultyRelay::close() {
  watch_.reset();
  shutdown(listener_.get(), SHUT_RDWR);
  connections_.clear();
}

void FaultyRelay::accept() {
  Descriptor caller = net::accept_from(listener_).socket;
  if (!caller) return;
  const auto connection = connections_.emplace(connections_.end());
  connection->front().socket = std::move(caller);
  connection->back().socket = net::start_connecting(target_).socket;
  for (Side& side : *connection) {
    side.watch.emplace(loop_, side.socket.get(), [this, connection] { forward(connection); });
  }
}

/// Returns whether the connection goes on.
bool FaultyRelay::read_into(Side& to, Side& from) {
  std::array<char, 1400> packet;
  for (int packets = 0; packets < 64; ++packets) {
    const ssize_t read = recv(from.socket.get(), packet.data(), packet.size(), 0);
    if (read <= 0) return read < 0 && errno == EAGAIN;
    const auto bytes = static_cast<std::size_t>(read);
    if (one_in(faults.reset)) {
      ++resets;
      return false;
    }
    if (one_in(faults.damage)) {
      ++damages;
      char& victim = packet[random_() % bytes];
      victim = static_cast<char>(victim ^ 1 << random_() % 8);
    }
    to.unsent.append(packet.data(), bytes);
    if (carried.size() < std::size_t{1} << 20) carried.append(packet.data(), bytes);
  }
  return true;
}

void FaultyRelay::forward(Connections::iterator connection) {
  auto& [one, other] = *connection;
  const bool goes_on = read_into(one, other) && read_into(other, one);
  for (Side& side : *connection) {
    const ssize_t sent =
        send(side.socket.get(), side.unsent.data(), side.unsent.size(), MSG_NOSIGNAL);
    if (sent > 0) side.unsent.erase(0, static_cast<std::size_t>(sent));
    if (side.watch) side.watch->want_writable(!side.unsent.empty());
  }
  if (!goes_on) connections_.erase(connection);
}

}  // namespace collectives::testing
