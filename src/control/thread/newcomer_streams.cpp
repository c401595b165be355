#include "control/thread/newcomer_streams.hpp"

namespace collectives::control {

std::unique_ptr<ByteStream> NewcomerStreams::accept(net::Session session) {
  if (session.protection == net::Protection::none) {
    return std::make_unique<LocalStream>(loop_, std::move(session.socket));
  }
  std::erase_if(streams_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<net::Reconnector>& known = streams_[session.resumption.stream];
  if (const auto reconnector = known.lock()) {
    reconnector->adopt(std::move(session), net::Role::acceptor);
    return nullptr;
  }
  // It never dials, and so needs no secret.
  const auto reconnector = net::Reconnector::make(loop_, {net::Key("")}, timeout_, {});
  known = reconnector;
  reconnector->adopt(std::move(session), net::Role::acceptor);
  return std::make_unique<RemoteStream>(reconnector);
}

std::unique_ptr<ByteStream> stream_to_member(net::EventLoop& loop, net::Session session,
                                             net::Reconnector::Route route, Milliseconds timeout) {
  if (session.protection == net::Protection::none) {
    return std::make_unique<LocalStream>(loop, std::move(session.socket));
  }
  route.stream = session.resumption.stream;
  if (const auto member = net::Endpoint::peer_of(session.socket.get())) {
    route.endpoints = [endpoint = *member] { return std::vector{endpoint}; };
  }
  const auto reconnector = net::Reconnector::make(loop, std::move(route), timeout, {});
  reconnector->adopt(std::move(session), net::Role::dialer);
  return std::make_unique<RemoteStream>(reconnector);
}

}  // namespace collectives::control
