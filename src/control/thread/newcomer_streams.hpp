#pragma once

#include "control/thread/byte_streams.hpp"

namespace collectives::control {

/// A member's ends of its newcomers' streams. Only a newcomer can connect again, since no one knows
/// yet where it listens.
class NewcomerStreams {
 public:
  NewcomerStreams(net::EventLoop& loop, Milliseconds timeout) : loop_(loop), timeout_(timeout) {}

  /// Null if the connection resumes a stream that has been returned before.
  std::unique_ptr<ByteStream> accept(net::Session session);

 private:
  net::EventLoop& loop_;
  Milliseconds timeout_;
  std::map<std::uint64_t, std::weak_ptr<net::Reconnector>> streams_;
};

/// The newcomer's end. `route` is how it has dialled, less the endpoint and the stream's name.
std::unique_ptr<ByteStream> stream_to_member(net::EventLoop& loop, net::Session session,
                                             net::Reconnector::Route route, Milliseconds timeout);

}  // namespace collectives::control
