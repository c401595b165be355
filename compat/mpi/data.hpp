// A buffer as MPI describes it.
#pragma once

#include <collectives/types.hpp>

#include <mpi.h>

#include <optional>

namespace collectives::mpi_layer {

/// MPI_Count and MPI_Aint alike.
using Count = std::int64_t;

/// What the library reduces for an MPI type and operation. A complex number is two elements.
struct Reduction {
  DataType type;
  ReduceOp op;
};

/// `count` elements of a datatype.
class Data {
 public:
  /// Stands for the buffer that only the root has.
  Data() = default;
  Data(const void* base, Count count, MPI_Datatype type);

  /// Whether MPI would accept it. Otherwise MPI is to report the error.
  [[nodiscard]] bool is_valid() const { return count_ >= 0; }

  /// Whether its bytes lie in order and without gaps, from base() on.
  [[nodiscard]] bool is_contiguous() const { return is_contiguous_; }

  [[nodiscard]] std::byte* base() const { return reinterpret_cast<std::byte*>(base_); }
  [[nodiscard]] Count count() const { return count_; }
  [[nodiscard]] MPI_Datatype type() const { return type_; }
  [[nodiscard]] std::size_t bytes() const { return count_ * size_; }

  /// `count` elements of the same type, from the element `first` on.
  [[nodiscard]] Data part(Count first, Count count) const {
    Data part = *this;
    part.base_ += first * extent_;
    if (is_valid()) part.count_ = count;
    return part;
  }

  /// The same elements in another buffer.
  [[nodiscard]] Data at(const void* base) const {
    Data moved = *this;
    moved.base_ = reinterpret_cast<std::uintptr_t>(base);
    if (base == MPI_IN_PLACE) moved.count_ = -1;
    return moved;
  }

  /// Empty if the library lacks it, or MPI does not define it.
  [[nodiscard]] std::optional<Reduction> reduction(MPI_Op op) const;

  enum class Kind : std::uint8_t { signed_integer, unsigned_integer, real, complex, byte, other };

 private:
  void inspect_derived_type();

  std::uintptr_t base_ = 0;  // No pointer, since a type may hold addresses that are added to null.
  Count count_ = 0;
  MPI_Datatype type_ = MPI_BYTE;
  Count size_ = 0;
  Count extent_ = 0;
  Kind kind_ = Kind::other;
  bool is_contiguous_ = true;
};

}  // namespace collectives::mpi_layer
