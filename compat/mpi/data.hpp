// A buffer as MPI describes it.
#pragma once

#include <cstddef>

#include "predefined.hpp"

namespace collectives::mpi_layer {

/// MPI_Count and MPI_Aint alike.
using Count = std::int64_t;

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

 private:
  [[gnu::noinline]] void inspect_other_type();

  std::uintptr_t base_ = 0;  // No pointer, since a type may hold addresses that are added to null.
  Count count_ = 0;
  MPI_Datatype type_ = MPI_BYTE;
  Count size_ = 0;
  Count extent_ = 0;
  bool is_contiguous_ = true;
};

}  // namespace collectives::mpi_layer
