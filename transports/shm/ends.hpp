// The two ends of a link. Both are on the fast path of every message, and so are inline.
#pragma once

#include <collectives/transport.hpp>

#include <cstring>
#include <utility>

#include "shm/arena.hpp"
#include "shm/doorbell.hpp"
#include "shm/layout.hpp"
#include "shm/ring_space.hpp"
#include "shm/ring_writer.hpp"
#include "shm/segment.hpp"
#include "shm/swap_buffers.hpp"

namespace collectives::shm {

void wake(std::atomic<bool>& asleep, Doorbell& doorbell);

inline void wake_if_asleep(std::atomic<bool>& asleep, Doorbell& doorbell) {
  if (asleep.load(std::memory_order_relaxed)) [[unlikely]] {
    wake(asleep, doorbell);
  }
}

/// Up to kInlineBytes, in less time than a call of memcpy takes.
[[gnu::always_inline]] inline void copy_few(std::byte* to, const std::byte* from,
                                            std::size_t bytes) {
  constexpr std::size_t kWord = 8;
  if (bytes < kWord) {
    for (std::size_t at = 0; at != bytes; ++at) to[at] = from[at];
    return;
  }
  for (std::size_t at = 0; at + kWord < bytes; at += kWord) std::memcpy(to + at, from + at, kWord);
  std::memcpy(to + bytes - kWord, from + bytes - kWord, kWord);
}

/// Where the writer put a payload. `age` orders the payloads of the shared ring across links.
struct PayloadSlot {
  PayloadArea area = PayloadArea::cell;
  std::uint64_t position = 0;
  std::uint64_t age = 0;
};

class WriteEnd {
 public:
  WriteEnd(Mapping mapping, Doorbell& doorbell, SwapBuffers& swap, Arena& arena)
      : mapping_(std::move(mapping)),
        link_(*reinterpret_cast<LinkSegment*>(mapping_.get())),
        doorbell_(doorbell),
        swap_(swap),
        arena_(arena) {
    swap.add_own(link_);
  }
  WriteEnd(const WriteEnd&) = delete;
  WriteEnd& operator=(const WriteEnd&) = delete;
  ~WriteEnd();

  bool has_free_cell() { return written_ - released_ < kCellCount || unreleased() < kCellCount; }

  std::uint32_t unreleased() {
    released_ = link_.released.load(std::memory_order_acquire);
    return written_ - released_;
  }

  /// Whether the reader has yet to release a payload in the arena.
  bool shows_arena() {
    return shows_arena_ = shows_arena_ && oldest_in(PayloadArea::arena) != nullptr;
  }

  /// The oldest unreleased payload in that ring, or null.
  const PayloadSlot* oldest_in(PayloadArea ring) {
    for (std::uint32_t back = unreleased(); back != 0; --back) {
      const PayloadSlot& slot = slots_[(written_ - back) % kCellCount];
      if (slot.area == ring) return &slot;
    }
    return nullptr;
  }

  // These two need a free cell.

  [[gnu::always_inline]] void publish_in_cell(const Outgoing& message) {
    slots_[written_ % kCellCount].area = PayloadArea::cell;
    Cell& cell = link_.cells[written_ % kCellCount];
    copy_few(cell.payload.data(), message.data, message.envelope.bytes);
    announce(cell, message.envelope, PayloadArea::cell);
  }

  /// Of a payload that is in its place.
  void publish(const Envelope& envelope, const PayloadSlot& slot, const ReplyOffer& offer = {}) {
    slots_[written_ % kCellCount] = slot;
    Cell& cell = link_.cells[written_ % kCellCount];
    cell.reference = {slot.position, offer};
    shows_arena_ |= slot.area == PayloadArea::arena;
    if (slot.area == PayloadArea::swap) swap_.give(static_cast<std::uint32_t>(slot.position));
    if (slot.area == PayloadArea::link_ring) space.take(envelope.bytes);
    announce(cell, envelope, slot.area);
  }

  [[nodiscard]] bool reader_refuses() const {
    return link_.refused.load(std::memory_order_relaxed);
  }
  void ask_to_be_woken() { link_.writer_asleep.store(true); }
  [[nodiscard]] std::byte* ring() { return link_.ring.data(); }

  RingSpace space;
  RingWriter writer;
  bool exposed = false;  ///< The last cell points into this process's own memory.

 private:
  [[gnu::always_inline]] void announce(Cell& cell, const Envelope& envelope, PayloadArea area) {
    cell.stamp = envelope.stamp;
    cell.bytes = envelope.bytes & 0x1fffffff;
    cell.area = area;
    cell.sequence.store(++written_, std::memory_order_release);
    wake_if_asleep(link_.reader_asleep, doorbell_);
  }

  Mapping mapping_;
  LinkSegment& link_;
  Doorbell& doorbell_;
  SwapBuffers& swap_;
  Arena& arena_;
  std::uint32_t written_ = 0;
  std::uint32_t released_ = 0;  // As last seen.
  bool shows_arena_ = false;    // As last seen.
  std::array<PayloadSlot, kCellCount> slots_{};
};

class ReadEnd {
 public:
  ReadEnd(Mapping mapping, const Descriptor& arena, Mapping shared_ring, Doorbell& doorbell,
          SwapBuffers& swap)
      : mapping_(std::move(mapping)),
        arena_(arena),
        shared_ring_(std::move(shared_ring)),
        link_(*reinterpret_cast<LinkSegment*>(mapping_.get())),
        doorbell_(doorbell),
        swap_(swap),
        writer_pid_(doorbell.peer_pid()) {
    swap.add_peers(link_);
  }

  /// The next message's cell, or null.
  [[nodiscard]] const Cell* arrived() const {
    const Cell& cell = current();
    return cell.sequence.load(std::memory_order_acquire) == read_ + 1 ? &cell : nullptr;
  }

  /// The same, but also null if its payload has been taken back.
  [[nodiscard]] const Cell* next() const {
    const Cell* const cell = arrived();
    return cell != nullptr && cell->area == PayloadArea::arena && is_closed() ? nullptr : cell;
  }

  /// Null if the payload is in the writer's private memory.
  [[nodiscard]] const std::byte* payload_of(const Cell& cell) {
    return cell.area == PayloadArea::cell ? cell.payload.data() : referred_to_by(cell);
  }

  // For a reply of `bytes` to the next message, which has come.

  /// The one that holds that message, and that passes to this rank on release().
  [[nodiscard]] std::optional<std::uint32_t> swap_buffer(std::size_t bytes) const;

  /// Null if it has none.
  [[nodiscard]] const ReplyOffer* reply_offer(std::size_t bytes) const;

  /// Where to write for that offer, until end_reply(). Null if the writer has given up.
  std::byte* begin_reply();
  void end_reply() {
    if (std::exchange(is_replying_, false)) link_.replying.store(0, std::memory_order_release);
  }

  /// Copies a payload from the writer's private memory. False if the kernel forbids it, or if the
  /// writer gave up meanwhile.
  bool pull(const Cell& cell, std::byte* into) const;

  void release() {
    if (const Cell& cell = current(); cell.area == PayloadArea::swap)
      swap_.keep(SwapBuffers::from_peers_number(cell.reference.position));
    link_.released.store(++read_, std::memory_order_release);
    wake_if_asleep(link_.writer_asleep, doorbell_);
  }

  /// Makes the writer send this payload again, and all later ones, through a ring.
  void refuse() {
    link_.refused.store(true, std::memory_order_relaxed);
    release();
  }

  void ask_to_be_woken() { link_.reader_asleep.store(true); }

 private:
  [[nodiscard]] const Cell& current() const { return link_.cells[read_ % kCellCount]; }
  const std::byte* referred_to_by(const Cell& cell);

  [[nodiscard]] bool is_closed() const {
    bool closed = false;
    return !link_.closed.compare_exchange_strong(closed, false);
  }

  Mapping mapping_;
  ArenaView arena_;
  Mapping shared_ring_;
  LinkSegment& link_;
  Doorbell& doorbell_;
  SwapBuffers& swap_;
  pid_t writer_pid_;
  std::uint32_t read_ = 0;
  bool is_replying_ = false;
};

}  // namespace collectives::shm
