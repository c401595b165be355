// What the two ends of a link tell each other. Each numbers its messages from 0.
#pragma once

#include <xxhash.h>

#include <cstddef>
#include <cstdint>

namespace collectives::ucx {

inline constexpr std::size_t kWindowBytes = std::size_t{1} << 20;

// The most that may be sent and not known to be released. A receiver reports before it has released
// half of either, so a whole window always fits.
inline constexpr std::size_t kCreditMessages = 64;
inline constexpr std::size_t kCreditBytes = 2 * kWindowBytes;

/// Heads each active message.
struct Header {
  enum class Kind : std::uint8_t {
    message,
    /// A message that the receiver reads from the caller's buffer. It counts only once the sender
    /// is known to have finished it, for a sender that gave up may have changed the bytes
    /// meanwhile.
    in_place,
    report,  ///< The header alone.
  };

  /// What the socket would have said, had it not been reset.
  enum class Stage : std::uint8_t { open, said_goodbye, hung_up };

  std::uint64_t key = 0;       ///< From the receiver's hello. Anyone can reach a worker.
  std::uint64_t number = 0;    ///< The sends that were started before this one.
  std::uint64_t released = 0;  ///< Of the messages that came the other way.
  std::uint64_t stamp = 0;
  std::uint32_t from = 0;
  Kind kind = Kind::report;
  Stage stage = Stage::open;
  std::uint8_t unfinished = 0;  ///< All sends before this one have finished, but the last so many.
  std::uint8_t by_socket = 0;   ///< The first so many went through the socket.
};

/// Heads what goes through the link's socket.
struct Frame {
  enum class Kind : std::uint32_t {
    ready,  ///< The first, once the channel has a worker.
    /// Answers `ready`. `word` is the key, `number` is Library::kernel(), and the payload is the
    /// worker's address.
    hello,
    message,  ///< Sent before UCX has connected. `word` is the stamp.
    /// `number` is the count sent, and `word` the count released. The answer is to hang up, once
    /// all has arrived.
    goodbye,
    fault,  ///< The last, if UCX has failed. The payload says how.
  };

  Kind kind = Kind::ready;
  std::uint32_t bytes = 0;
  std::uint64_t number = 0;
  std::uint64_t word = 0;
  std::uint64_t payload_hash = 0;
  std::uint64_t own_hash = 0;  ///< So that a damaged length is not waited for.

  [[nodiscard]] std::uint64_t hash() const { return XXH3_64bits(this, offsetof(Frame, own_hash)); }
};

inline constexpr std::size_t kLongestFrameBytes = std::size_t{64} << 10;

/// Not one of those that a fallback asks for; see ChannelContext::connect().
inline constexpr std::uint8_t kSocketNumber = 255;

}  // namespace collectives::ucx
