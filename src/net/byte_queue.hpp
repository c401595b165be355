#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

namespace collectives::net {

/// Bytes, first in and first out. It keeps its memory, and fills first what it has emptied last,
/// which is the most likely to be in a cache.
class ByteQueue {
 public:
  static constexpr std::size_t kBlockBytes = std::size_t{64} << 10;

  [[nodiscard]] std::size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return begin_ == end_; }

  /// Those from `offset` on that lie together.
  [[nodiscard]] std::span<const std::byte> piece_at(std::size_t offset) const;

  void append(std::span<const std::byte> bytes);
  void drop(std::size_t bytes);

  /// Appends them where they are. It sets room aside, so that ending the loan cannot fail.
  void borrow(std::span<const std::byte> bytes);
  [[nodiscard]] std::size_t borrowed() const;

  /// Copies what has not been dropped of the latest loan.
  void end_loan() noexcept;
  void end_loans() noexcept {
    while (!loans_.empty()) end_loan();
  }

 private:
  using Block = std::array<std::byte, kBlockBytes>;

  struct Loan {
    std::size_t begin;
    std::span<const std::byte> bytes;

    [[nodiscard]] std::size_t end() const { return begin + bytes.size(); }
  };

  void make_room(std::size_t bytes);
  [[nodiscard]] std::span<std::byte> block_from(std::size_t place) const;
  void copy_to(std::size_t place, std::span<const std::byte> bytes) noexcept;

  std::vector<std::unique_ptr<Block>> blocks_;  // The spare ones last.
  std::size_t begin_ = 0;                       // From the start of the first block.
  std::size_t end_ = 0;
  std::vector<Loan> loans_;  // In order.
};

}  // namespace collectives::net
