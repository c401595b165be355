#include "array.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace collectives::testing {
namespace {

constexpr std::size_t kMargin = 16;

MPI_Datatype swapped_pair_of(MPI_Datatype element) {
  const std::array places{1, 0};
  MPI_Datatype pair = MPI_DATATYPE_NULL;
  MPI_Type_create_indexed_block(2, 1, places.data(), element, &pair);
  return pair;
}

}  // namespace

Array::Array(Layout layout, MPI_Datatype element, int length)
    : layout_(layout), start_(kMargin + (layout == misaligned ? 1 : 0)), type_(element) {
  MPI_Type_size(element, &size_);
  memory_.assign(offset_of(length + 2) + kMargin, 0xee);
  expected_ = memory_;
  if (layout == plain || layout == misaligned) return;

  if (layout == pairs) MPI_Type_contiguous(2, element, &type_);
  if (layout == strided) MPI_Type_create_resized(element, 0, 2 * size_, &type_);
  if (layout == swapped) type_ = swapped_pair_of(element);
  if (layout == swapped_inside) {
    MPI_Datatype pair = swapped_pair_of(element);
    MPI_Type_contiguous(1, pair, &type_);
    MPI_Type_free(&pair);
  }
  if (layout == absolute) {
    MPI_Aint address = 0;
    MPI_Get_address(&memory_[start_], &address);
    MPI_Type_create_hindexed_block(1, 1, &address, element, &type_);
  }
  elements_in_type_ = layout == strided || layout == absolute ? 1 : 2;
  MPI_Type_commit(&type_);
}

Array::~Array() {
  if (layout_ != plain && layout_ != misaligned) MPI_Type_free(&type_);
}

std::size_t Array::offset_of(int index) const {
  const bool is_swapped = layout_ == swapped || layout_ == swapped_inside;
  return start_ + size_ * (layout_ == strided ? 2 * index : is_swapped ? index ^ 1 : index);
}

void Array::set(int index, const void* value) {
  std::memcpy(&memory_[offset_of(index)], value, size_);
  expect(index, value);
}

void Array::expect(int index, const void* value) {
  std::memcpy(&expected_[offset_of(index)], value, size_);
}

void Array::check(const char* role) const {
  if (memory_ == expected_) return;
  const auto wrong = std::ranges::mismatch(memory_, expected_).in1 - memory_.begin();
  throw std::runtime_error("byte " + std::to_string(wrong - std::ptrdiff_t(start_)) + " of the " +
                           role + " buffer is wrong, in layout " + std::to_string(layout_) +
                           " of elements of " + std::to_string(size_) + " bytes");
}

}  // namespace collectives::testing
