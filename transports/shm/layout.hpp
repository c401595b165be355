// What two processes share. A writer has one segment for each reader, and one more for the payloads
// that several readers get, which are so written once.
#pragma once

#include <collectives/transport.hpp>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace collectives::shm {

inline constexpr std::size_t kLineBytes = 64;
inline constexpr std::size_t kWindowBytes = std::size_t{256} << 10;

/// At least twice the window, so that a whole window fits wherever the last message ended; and room
/// to round each of its messages up to a line. The rest lets one-way traffic run ahead.
inline constexpr std::size_t kRingBytes = 3 * kWindowBytes + 4096;

/// See SwapBuffers. Each direction brings a window of them.
inline constexpr std::size_t kSwapBytes = std::size_t{128} << 10;
inline constexpr std::uint32_t kSwapCount = kWindowBytes / kSwapBytes;

inline constexpr std::uint32_t kCellCount = 64;
inline constexpr std::size_t kInlineBytes = 48;

/// Where a payload is.
enum class PayloadArea : std::uint32_t {
  cell,         ///< Beside its flag, so that one cache miss brings both.
  link_ring,    ///< At `position` in the ring of this link.
  shared_ring,  ///< At `position` in the writer's ring for several readers.
  arena,        ///< At `position` in the writer's Arena.
  writer,       ///< At the address `position` in the writer's private memory.
  swap,         ///< In the swap buffer that the writer numbers `position`.
  reader,       ///< At the address `position` in the reader's memory, as a ReplyOffer asked.
};

/// The part of the writer's Arena in which it wants the reply to a message.
struct ReplyOffer {
  std::uint64_t address;  ///< In the writer's memory. 0 if there is no offer.
  std::uint64_t offset;
  Stores stores;
};

/// Of a payload that is not in its cell.
struct Reference {
  std::uint64_t position;
  ReplyOffer offer;
};

/// Announces one message.
struct alignas(kLineBytes) Cell {
  /// The count of messages so far, this one included. Releases the cell and its payload.
  std::atomic<std::uint32_t> sequence;
  std::uint32_t bytes : 29;
  PayloadArea area : 3;
  std::uint64_t stamp;
  union {
    Reference reference;
    std::array<std::byte, kInlineBytes> payload;
  };
};
static_assert(sizeof(Cell) == kLineBytes);

/// One direction between two processes. Processors fetch lines in pairs, so words that change at
/// different times lie two lines apart.
struct LinkSegment {
  /// The count of messages that the reader is done with. Releases their memory, and `refused`.
  alignas(2 * kLineBytes) std::atomic<std::uint32_t> released;
  std::atomic<bool> refused;  ///< The reader cannot read the writer's private memory.

  // Each asks the other side for a byte on the socket. They order nothing: a request that crosses
  // with the event is made good by the sleeper's short first sleep, which saves a fence on every
  // message.
  alignas(2 * kLineBytes) std::atomic<bool> reader_asleep;
  std::atomic<bool> writer_asleep;

  /// Set before the writer's caller gets its buffers back, so a reader that finds it clear after
  /// reading them has read what was sent. Both sides exchange it, which orders those reads.
  alignas(2 * kLineBytes) std::atomic<bool> closed;

  /// While the reader writes to a ReplyOffer: the index of its cell, plus 1. The reader sets this
  /// and then tests `closed`, and the writer does the opposite, so at least one sees the other.
  std::atomic<std::uint32_t> replying;

  alignas(2 * kLineBytes) std::array<Cell, kCellCount> cells;
  alignas(4096) std::array<std::byte, kRingBytes> ring;
  std::array<std::array<std::byte, kSwapBytes>, kSwapCount> swap;
};

}  // namespace collectives::shm
