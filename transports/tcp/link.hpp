#pragma once

#include "tcp/message_stream.hpp"

namespace collectives::tcp {

/// Messages to and from one peer, over one stream or several. The methods are those of Channel.
///
/// A network gives each connection one path, one congestion window and often one core at the
/// receiver. So after each long message, the next goes on the next stream. The receiver sees the
/// same lengths, and follows.
///
/// The sender connects all streams before its first long message, and the receiver asks for them
/// only once it has seen that message. So no one dials for a message that may never come.
class Link {
 public:
  static constexpr std::size_t kLongBytes = std::size_t{128} << 10;

  Link(ChannelContext& context, Peer peer, std::size_t streams)
      : context_(context), peer_(peer), streams_(streams) {}

  Progress send(const Outgoing& message);
  void end_loans();
  Progress peek(Envelope& envelope, const std::byte*& data);
  void release();
  Progress receive(const Incoming& into, Envelope& found);
  Progress read_ahead();
  void watch(Direction direction, Sleeper& sleeper);

 private:
  MessageStream& stream(std::size_t number);
  bool connect_all();
  void move_on(std::size_t& cursor, std::size_t bytes) const;

  ChannelContext& context_;
  Peer peer_;
  std::vector<std::optional<MessageStream>> streams_;
  std::size_t sending_ = 0;
  std::size_t receiving_ = 0;
  std::size_t peeked_bytes_ = 0;
  std::size_t connected_ = 0;          // The first streams, which this end has seen to be.
  bool is_wide_ = false;               // One end has connected all streams.
  bool send_connects_ = false;         // The send waits for that, and not for room.
  std::vector<MessageStream*> roomy_;  // Those that read_ahead() could take more from.
};

}  // namespace collectives::tcp
