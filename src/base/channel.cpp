#include <collectives/transport.hpp>

namespace collectives {

Progress Channel::receive(Peer from, const Incoming& into, Envelope& found) {
  const std::byte* lent = nullptr;
  const Progress progress = peek(from, found, lent);
  if (progress == Progress::done && found == into.expected) {
    if (lent != into.data) copy_bytes(into.data, lent, found.bytes, into.stores);
    if (!is_intact(from)) return Progress::blocked;
    release(from);
  }
  return progress;
}

}  // namespace collectives
