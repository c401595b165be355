#include "packed.hpp"

#include <climits>
#include <cstring>
#include <utility>

#include "errors.hpp"

namespace collectives::mpi_layer {
namespace {

/// The arguments of MPI_Pack or MPI_Unpack for a buffer.
struct PackArguments {
  explicit PackArguments(const Data& data)
      : base(data.base()),
        count(static_cast<int>(data.count())),
        type(data.type()),
        bytes(static_cast<int>(data.bytes())) {
    if (data.bytes() > INT_MAX) {
      throw Error(ErrorCode::unsupported,
                  "a block of a derived type has 2 GiB or more, which MPI_Pack cannot take. Unset "
                  "COLLECTIVES_MPI_TAKE.");
    }
    if (base != MPI_BOTTOM) return;
    // MPICH refuses that here, so the type's addresses are made relative to some other.
    base = this;
    const MPI_Aint back = -reinterpret_cast<MPI_Aint>(base);
    check("MPI_Type_create_hindexed_block",
          PMPI_Type_create_hindexed_block(1, std::exchange(count, 1), &back, data.type(), &type));
    check("MPI_Type_commit", PMPI_Type_commit(&type));
  }
  PackArguments(const PackArguments&) = delete;
  PackArguments& operator=(const PackArguments&) = delete;
  ~PackArguments() {
    if (base == this) PMPI_Type_free(&type);
  }

  void* base;
  int count;
  MPI_Datatype type;
  int bytes;
  int position = 0;
};

}  // namespace

// Among hosts of one architecture, what MPI_Pack writes is the elements' own bytes.
void pack(const Data& data, std::byte* to) {
  if (data.bytes() == 0) return;
  if (data.is_contiguous()) return void(std::memmove(to, data.base(), data.bytes()));
  PackArguments with(data);
  check("MPI_Pack", PMPI_Pack(with.base, with.count, with.type, to, with.bytes, &with.position,
                              MPI_COMM_WORLD));
}

void unpack(const std::byte* from, const Data& data) {
  if (data.bytes() == 0) return;
  if (data.is_contiguous()) return void(std::memmove(data.base(), from, data.bytes()));
  PackArguments with(data);
  check("MPI_Unpack", PMPI_Unpack(from, with.bytes, &with.position, with.base, with.count,
                                  with.type, MPI_COMM_WORLD));
}

Packed::Packed(std::span<const Data> blocks) : blocks_(blocks) {
  bool is_in_order = true;
  for (const Data& block : blocks) {
    if (block.bytes() == 0) continue;
    if (bytes_ == 0) data_ = block.base();
    is_in_order = is_in_order && block.is_contiguous() && block.base() == data_ + bytes_;
    bytes_ += block.bytes();
  }
  if (!is_in_order) allocate_copy();
}

void Packed::allocate_copy() {
  copy_ = std::make_unique_for_overwrite<std::byte[]>(bytes_);
  data_ = copy_.get();
}

void Packed::pack_copy() const {
  std::byte* to = data_;
  for (const Data& block : blocks_) {
    pack(block, to);
    to += block.bytes();
  }
}

void Packed::unpack_copy() const {
  const std::byte* from = data_;
  for (const Data& block : blocks_) {
    mpi_layer::unpack(from, block);
    from += block.bytes();
  }
}

}  // namespace collectives::mpi_layer
