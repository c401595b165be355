#include "tcp/link.hpp"

namespace collectives::tcp {

MessageStream& Link::stream(std::size_t number) {
  std::optional<MessageStream>& made = streams_[number];
  if (!made) [[unlikely]] {
    made.emplace(context_.open_stream(peer_, static_cast<std::uint8_t>(number)));
  }
  return *made;
}

bool Link::connect_all() {
  for (std::size_t number = connected_; number < streams_.size(); ++number) {
    if (stream(number).is_connected() && number == connected_) ++connected_;
  }
  const bool all = connected_ == streams_.size();
  is_wide_ |= all;
  return all;
}

void Link::move_on(std::size_t& cursor, std::size_t bytes) const {
  if (bytes >= kLongBytes) cursor = (cursor + 1) % streams_.size();
}

Progress Link::send(const Outgoing& message) {
  send_connects_ = message.envelope.bytes >= kLongBytes && !connect_all();
  if (send_connects_) return Progress::blocked;
  const Progress progress = stream(sending_).send(message);
  if (progress == Progress::done) move_on(sending_, message.envelope.bytes);
  return progress;
}

void Link::end_loans() {
  for (std::optional<MessageStream>& made : streams_) {
    if (made) made->end_loans();
  }
}

Progress Link::peek(Envelope& envelope, const std::byte*& data) {
  const Progress progress = stream(receiving_).peek(envelope, data);
  if (progress == Progress::done) peeked_bytes_ = envelope.bytes;
  return progress;
}

void Link::release() {
  stream(receiving_).release();
  move_on(receiving_, peeked_bytes_);
}

Progress Link::receive(const Incoming& into, Envelope& found) {
  const Progress progress = stream(receiving_).receive(into.expected, into.data, found);
  if (progress == Progress::done && found == into.expected) move_on(receiving_, found.bytes);
  return progress;
}

Progress Link::read_ahead() {
  roomy_.clear();
  const MessageStream& current = stream(receiving_);
  is_wide_ = is_wide_ || receiving_ != 0 || current.longest_ahead() >= kLongBytes;

  bool advanced = false;
  bool blocked = false;
  for (std::size_t number = 0; number < (is_wide_ ? streams_.size() : 1); ++number) {
    const Progress progress = stream(number).read_ahead();
    advanced |= progress == Progress::advanced;
    blocked |= progress == Progress::blocked;
    if (progress != Progress::done) roomy_.push_back(&stream(number));
  }
  if (!current.fault(Direction::receive).empty()) return Progress::done;
  return advanced ? Progress::advanced : blocked ? Progress::blocked : Progress::done;
}

void Link::watch(Direction direction, Sleeper& sleeper) {
  const bool sends = direction == Direction::send;
  MessageStream& current = stream(!sends ? receiving_ : send_connects_ ? connected_ : sending_);
  if (const std::string fault = current.fault(direction); !fault.empty()) {
    return context_.report_broken(peer_, fault);
  }
  current.watch(direction, sleeper);
  if (sends) return;
  for (MessageStream* other : roomy_) other->watch(direction, sleeper);
  roomy_.clear();
}

}  // namespace collectives::tcp
