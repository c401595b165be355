#include "shm/ends.hpp"

#include <sys/uio.h>

#include <thread>

namespace collectives::shm {

[[gnu::noinline]] void wake(std::atomic<bool>& asleep, Doorbell& doorbell) {
  if (asleep.exchange(false)) doorbell.ring();
}

WriteEnd::~WriteEnd() {
  link_.closed.exchange(true);
  // A healthy reader soon ends its reply. Any other may be stopped in it, and wake at any time.
  for (int waits = 0; waits < 10 && link_.replying.load() != 0; ++waits)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  if (const std::uint32_t replying = link_.replying.load(); replying != 0) {
    const Cell& cell = link_.cells[(replying - 1) % kCellCount];
    arena_.withdraw(reinterpret_cast<std::byte*>(cell.reference.offer.address),
                    cell.reference.offer.offset, cell.bytes);
  }
}

[[gnu::noinline]] const std::byte* ReadEnd::referred_to_by(const Cell& cell) {
  const std::uint64_t position = cell.reference.position;
  switch (cell.area) {
    case PayloadArea::swap:
      return swap_.address_of(SwapBuffers::from_peers_number(position));
    case PayloadArea::link_ring:
      return link_.ring.data() + position;
    case PayloadArea::shared_ring:
      return shared_ring_.get() + position;
    case PayloadArea::arena:
      // The view grows for the reply now, since growing may move the payload.
      if (const ReplyOffer* offer = reply_offer(cell.bytes)) arena_.at(offer->offset, cell.bytes);
      return arena_.at(position, cell.bytes);
    case PayloadArea::reader:
      return reinterpret_cast<const std::byte*>(position);
    case PayloadArea::cell:
    case PayloadArea::writer:
      break;
  }
  return nullptr;
}

std::optional<std::uint32_t> ReadEnd::swap_buffer(std::size_t bytes) const {
  const Cell& cell = current();
  if (cell.area != PayloadArea::swap || cell.bytes != bytes) return {};
  return SwapBuffers::from_peers_number(cell.reference.position);
}

const ReplyOffer* ReadEnd::reply_offer(std::size_t bytes) const {
  const Cell& cell = current();
  return cell.area != PayloadArea::cell && cell.bytes == bytes && cell.reference.offer.address != 0
             ? &cell.reference.offer
             : nullptr;
}

std::byte* ReadEnd::begin_reply() {
  const Cell& cell = current();
  std::byte* const target = arena_.at(cell.reference.offer.offset, cell.bytes);
  is_replying_ = true;
  link_.replying.store(read_ % kCellCount + 1);
  return is_closed() ? nullptr : target;
}

bool ReadEnd::pull(const Cell& cell, std::byte* into) const {
  const iovec local{into, cell.bytes};
  const iovec remote{reinterpret_cast<void*>(cell.reference.position), cell.bytes};
  return writer_pid_ != 0 &&
         process_vm_readv(writer_pid_, &local, 1, &remote, 1, 0) ==
             static_cast<ssize_t>(cell.bytes) &&
         !is_closed();
}

}  // namespace collectives::shm
