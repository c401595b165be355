#pragma once

#include <algorithm>
#include <optional>
#include <tuple>

#include "shm/layout.hpp"

namespace collectives::shm {

/// Buffers that change hands with each message between two ranks: whoever has read one keeps it,
/// and writes its next message there. Its core then holds the lines already, where in a ring each
/// store would first have to take its line back from the reader. So in an exchange a line crosses
/// between the cores half as often. One-way traffic runs out of them, and goes through the ring.
///
/// A rank numbers the buffers of its own segment from 0, and those of its peer's from kSwapCount.
class SwapBuffers {
 public:
  void add_own(LinkSegment& segment) {
    for (std::uint32_t number = kSwapCount; number-- != 0;) {
      addresses_[number] = segment.swap[number].data();
      keep(number);
    }
  }
  void add_peers(LinkSegment& segment) {
    for (std::uint32_t index = 0; index < kSwapCount; ++index)
      addresses_[kSwapCount + index] = segment.swap[index].data();
  }

  /// This rank's number for the buffer that its peer gives that one.
  static std::uint32_t from_peers_number(std::uint64_t number) {
    return static_cast<std::uint32_t>((number + kSwapCount) % kAll);
  }

  [[nodiscard]] std::byte* address_of(std::uint32_t number) const { return addresses_[number]; }

  /// The one that was read last, if this rank has any.
  [[nodiscard]] std::optional<std::uint32_t> next() const {
    return held_count_ != 0 ? std::optional(held_[held_count_ - 1]) : std::nullopt;
  }
  void give(std::uint32_t number) {
    std::ignore = std::ranges::remove(std::span(held_).first(held_count_--), number);
  }
  void keep(std::uint32_t number) { held_[held_count_++] = number; }

 private:
  static constexpr std::uint32_t kAll = 2 * kSwapCount;

  std::array<std::byte*, kAll> addresses_{};
  std::array<std::uint32_t, kAll> held_{};
  std::uint32_t held_count_ = 0;
};

}  // namespace collectives::shm
