#pragma once

#include <collectives/buffer.hpp>

#include <memory>
#include <span>

#include "data.hpp"

namespace collectives::mpi_layer {

/// A buffer as the library takes it: bytes in order and without gaps. That is the program's own
/// memory where it can be, and otherwise a copy. Ranks may differ in that, as their types may.
class Packed {
 public:
  /// `data` must outlive it.
  explicit Packed(const Data& data) : blocks_(&data, 1), data_(data.base()), bytes_(data.bytes()) {
    if (!data.is_contiguous()) allocate_copy();
  }
  explicit Packed(Data&&) = delete;

  /// The blocks, one after another.
  explicit Packed(std::span<const Data> blocks);

  [[nodiscard]] Buffer buffer() const { return {data_, bytes_, MemoryKind::host}; }

  /// buffer(), with the program's data in it.
  [[nodiscard]] Buffer packed() const {
    if (copy_) pack_copy();
    return buffer();
  }

  /// Gives the program what buffer() holds.
  void unpack() const {
    if (copy_) unpack_copy();
  }

 private:
  [[gnu::noinline]] void allocate_copy();
  [[gnu::noinline]] void pack_copy() const;
  [[gnu::noinline]] void unpack_copy() const;

  std::span<const Data> blocks_;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
  std::unique_ptr<std::byte[]> copy_;
};

/// Between the program's buffer and data.bytes() bytes without gaps.
[[gnu::noinline]] void pack(const Data& data, std::byte* to);
[[gnu::noinline]] void unpack(const std::byte* from, const Data& data);

}  // namespace collectives::mpi_layer
