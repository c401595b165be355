// Memory that callers allocate, and that peers read and write where it is.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "shm/segment.hpp"

namespace collectives::shm {

/// All of a member's allocations lie in one sparse file, so a reader needs one mapping and no news
/// of them. Freeing one punches a hole, which takes its pages from the readers too.
class Arena : public std::enable_shared_from_this<Arena> {
 public:
  Arena();

  Mapping allocate(std::size_t bytes);

  /// Where that range lies in the file, if within one allocation.
  [[nodiscard]] std::optional<std::size_t> offset_of(const std::byte* data,
                                                     std::size_t bytes) const;

  /// The same for a range that a peer is to write, if withdraw() could take its pages back: they
  /// must hold nothing of the caller's but `output`.
  [[nodiscard]] std::optional<std::size_t> offset_for_writer(
      const std::byte* data, std::size_t bytes, std::span<const std::byte> output) const;

  /// Puts fresh pages with the same contents under such a range, so that a late writer changes
  /// nothing. They are ordinary memory, and the old ones are never used again. A process that
  /// cannot do that ends, since any result might be wrong.
  void withdraw(std::byte* data, std::size_t offset, std::size_t bytes) noexcept;

  [[nodiscard]] const Descriptor& file() const { return file_; }

 private:
  struct Extent {
    std::size_t offset;
    std::size_t bytes;
  };

  using Taken = std::multimap<std::size_t, std::size_t>;  // Bytes, by their offset.

  [[nodiscard]] std::size_t find_gap(std::size_t bytes) const;
  [[nodiscard]] std::optional<Extent> rest_of_allocation(const std::byte* data,
                                                         std::size_t bytes) const;
  void free(std::byte* data, Taken::iterator pages);

  const Descriptor file_;
  const pid_t owner_;
  std::atomic<bool> is_used_{false};  // Orders nothing. It spares other callers the mutex.

  mutable std::mutex mutex_;
  std::map<const std::byte*, Extent> by_address_;  // As long as was asked for.
  Taken taken_;                                    // The pages of those, and the withdrawn ones.
  std::vector<Extent> withdrawn_;
};

/// A mapping of a peer's arena. It grows to cover what is asked for.
class ArenaView {
 public:
  explicit ArenaView(const Descriptor& file);
  ArenaView(const ArenaView&) = delete;
  ArenaView& operator=(const ArenaView&) = delete;
  ~ArenaView();

  /// Valid until the next call.
  std::byte* at(std::size_t offset, std::size_t bytes) {
    if (offset + bytes > bytes_) grow_to(offset + bytes);
    return static_cast<std::byte*>(start_) + offset;
  }

 private:
  void grow_to(std::size_t bytes);

  std::size_t bytes_;
  void* start_;
};

}  // namespace collectives::shm
