#pragma once

#include "trial.hpp"

namespace collectives::testing {

/// A buffer of elements in one of several layouts, with the bytes that it should hold after a call.
class Array {
 public:
  enum Layout { plain, misaligned, pairs, strided, swapped, swapped_inside, absolute, kLayouts };

  /// Where the layout has pairs, `length` must be even.
  Array(Layout layout, MPI_Datatype element, int length);
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array();

  [[nodiscard]] void* base() { return layout_ == absolute ? MPI_BOTTOM : &memory_[start_]; }
  [[nodiscard]] MPI_Datatype type() const { return type_; }

  /// So many elements, as a count of type().
  [[nodiscard]] int count(int elements) const { return elements / elements_in_type_; }

  // Each reads one element from `value`.
  void set(int index, const void* value);
  void expect(int index, const void* value);

  void check(const char* role) const;

 private:
  [[nodiscard]] std::size_t offset_of(int index) const;

  Layout layout_;
  int size_ = 0;
  int elements_in_type_ = 1;
  std::size_t start_;
  MPI_Datatype type_;
  std::vector<unsigned char> memory_;
  std::vector<unsigned char> expected_;
};

}  // namespace collectives::testing
