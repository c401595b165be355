#pragma once

#include <collectives/buffer.hpp>

#include <bit>
#include <memory>
#include <span>

#include "data.hpp"

namespace collectives::mpi_layer {

/// A buffer as the library takes it: aligned, in order and without gaps. That is the program's own
/// memory where it can be, and otherwise a copy. Ranks may differ in that, as their types may.
class Packed {
 public:
  /// `data` must outlive it.
  explicit Packed(const Data& data, DataType type = DataType::u8)
      : blocks_(&data, 1), type_(type), data_(data.base()), bytes_(data.bytes()) {
    const bool is_aligned = (reinterpret_cast<std::uintptr_t>(data_) & (size_of(type) - 1)) == 0;
    if (!data.is_contiguous() || !is_aligned) [[unlikely]] {
      allocate_copy();
    }
  }
  explicit Packed(Data&&, DataType = {}) = delete;

  /// The blocks, one after another.
  explicit Packed(std::span<const Data> blocks);

  [[nodiscard]] Buffer buffer() const {
    return {data_, bytes_ >> std::countr_zero(size_of(type_)), type_, MemoryKind::host};
  }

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
  void allocate_copy();
  void pack_copy() const;
  void unpack_copy() const;

  std::span<const Data> blocks_;
  DataType type_ = DataType::u8;
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
  std::unique_ptr<std::byte[]> copy_;
};

/// Between the program's buffer and data.bytes() bytes without gaps.
void pack(const Data& data, std::byte* to);
void unpack(const std::byte* from, const Data& data);

}  // namespace collectives::mpi_layer
