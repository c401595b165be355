// The calls that move equal blocks. Ranks may describe a block by different counts and types, so
// they decide by its bytes, and move it as bytes.
#include "calls.hpp"
#include "packed.hpp"

namespace collectives::mpi_layer {
namespace {

/// The two buffers of a gather or a scatter.
struct BlockAndWhole {
  /// A rank that lacks the whole is not in place. One that is in place lacks a block of its own.
  BlockAndWhole(const Comm& comm, const void* block_base, Count block_count,
                MPI_Datatype block_type, bool has_whole, const void* whole_base, Count count_each,
                MPI_Datatype whole_type)
      : in_place(has_whole && block_base == MPI_IN_PLACE),
        whole(has_whole ? Data(whole_base, count_each * comm.size(), whole_type) : Data()),
        block(in_place ? whole.part(count_each * comm.rank(), count_each)
                       : Data(block_base, block_count, block_type)),
        bytes(has_whole ? whole.bytes() : block.bytes() * comm.size()) {}

  [[nodiscard]] Verdict admit(Comm& comm, Collective collective) const {
    return whole.is_valid() && block.is_valid() ? comm.admit({collective, bytes})
                                                : Verdict::invalid;
  }

  bool in_place;
  Data whole;
  Data block;
  std::size_t bytes;
};

}  // namespace

Verdict barrier(Comm& comm) {
  const Verdict verdict = comm.admit({Collective::barrier});
  if (verdict == Verdict::taken) comm.group().barrier();
  return verdict;
}

Verdict broadcast(Comm& comm, void* buffer, Count count, MPI_Datatype type, int root) {
  const Data data(buffer, count, type);
  if (!data.is_valid() || !comm.has_rank(root)) return Verdict::invalid;
  const Verdict verdict = comm.admit({Collective::broadcast, data.bytes()});
  if (verdict != Verdict::taken) return verdict;

  const Packed bytes(data);
  const bool is_root = comm.rank() == root;
  comm.group().broadcast(is_root ? bytes.packed() : bytes.buffer(), {.root = root});
  if (!is_root) bytes.unpack();
  return verdict;
}

Verdict gather(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
               Count out_count, MPI_Datatype out_type, int root) {
  if (!comm.has_rank(root)) return Verdict::invalid;
  const BlockAndWhole data(comm, in, in_count, in_type, comm.rank() == root, out, out_count,
                           out_type);
  const Verdict verdict = data.admit(comm, Collective::gather);
  if (verdict != Verdict::taken) return verdict;

  const Packed target(data.whole);
  comm.group().gather(Packed(data.block).packed(), target.buffer(), {.root = root});
  target.unpack();
  return verdict;
}

Verdict scatter(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                Count out_count, MPI_Datatype out_type, int root) {
  if (!comm.has_rank(root)) return Verdict::invalid;
  const BlockAndWhole data(comm, out, out_count, out_type, comm.rank() == root, in, in_count,
                           in_type);
  const Verdict verdict = data.admit(comm, Collective::scatter);
  if (verdict != Verdict::taken) return verdict;

  const Packed target(data.block);
  comm.group().scatter(Packed(data.whole).packed(), target.buffer(), {.root = root});
  if (!data.in_place) target.unpack();
  return verdict;
}

Verdict all_gather(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                   Count out_count, MPI_Datatype out_type) {
  const BlockAndWhole data(comm, in, in_count, in_type, true, out, out_count, out_type);
  const Verdict verdict = data.admit(comm, Collective::all_gather);
  if (verdict != Verdict::taken) return verdict;

  const Packed target(data.whole);
  comm.group().all_gather(Packed(data.block).packed(), target.buffer());
  target.unpack();
  return verdict;
}

Verdict all_to_all(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                   Count out_count, MPI_Datatype out_type) {
  const Data received(out, out_count * comm.size(), out_type);
  const Data sent = in == MPI_IN_PLACE ? received : Data(in, in_count * comm.size(), in_type);
  if (!sent.is_valid() || !received.is_valid()) return Verdict::invalid;
  const Verdict verdict = comm.admit({Collective::all_to_all, received.bytes()});
  if (verdict != Verdict::taken) return verdict;

  const Packed target(received);
  comm.group().all_to_all(Packed(sent).packed(), target.buffer());
  target.unpack();
  return verdict;
}

}  // namespace collectives::mpi_layer
