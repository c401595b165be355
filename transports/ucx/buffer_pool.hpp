#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace collectives::ucx {

/// Buffers for messages, which are used again and again, so that UCX registers each only once.
/// Links' credit bounds how many there are. All last as long as the pool.
class BufferPool {
 public:
  /// Of at least that size.
  std::span<std::byte> take(std::size_t bytes) {
    const std::size_t size = std::bit_ceil(std::max(bytes, kLeastBytes));
    std::byte*& first = first_free_[std::countr_zero(size)];
    // NOLINTNEXTLINE(modernize-avoid-c-arrays)
    if (first == nullptr) return {all_.emplace_back(new std::byte[size]).get(), size};
    const std::span buffer(first, size);
    std::memcpy(static_cast<void*>(&first), buffer.data(), sizeof first);
    return buffer;
  }

  /// Leaves `buffer` empty, as it may be already.
  void give_back(std::span<std::byte>& buffer) {
    if (buffer.empty()) return;
    std::byte*& first = first_free_[std::countr_zero(buffer.size())];
    std::memcpy(buffer.data(), static_cast<void*>(&first), sizeof first);
    first = std::exchange(buffer, {}).data();
  }

 private:
  static constexpr std::size_t kLeastBytes = 256;

  std::vector<std::unique_ptr<std::byte[]>> all_;  // NOLINT(modernize-avoid-c-arrays)

  // By the logarithm of the size. Each free buffer starts with the address of the next.
  std::array<std::byte*, 64> first_free_{};
};

}  // namespace collectives::ucx
