// The `v` forms. Of these, only MPI_Allgatherv tells every rank the size of the call.
#include <collectives/error.hpp>

#include <algorithm>
#include <vector>

#include "calls.hpp"
#include "packed.hpp"

namespace collectives::mpi_layer {
namespace {

/// One for each rank.
using Blocks = std::vector<Data>;

Blocks blocks_of(const Comm& comm, const void* base, Numbers counts, Numbers starts,
                 MPI_Datatype type) {
  const Data buffer(base, 0, type);
  Blocks blocks(comm.size());
  for (int rank = 0; rank < comm.size(); ++rank) {
    blocks[rank] = buffer.part(starts[rank], counts[rank]);
  }
  return blocks;
}

bool are_valid(const Blocks& blocks) { return std::ranges::all_of(blocks, &Data::is_valid); }

std::vector<std::size_t> bytes_of(const Blocks& blocks) {
  std::vector<std::size_t> bytes(blocks.size());
  std::ranges::transform(blocks, bytes.begin(), &Data::bytes);
  return bytes;
}

Verdict exchange(Comm& comm, const Blocks& sent, const Blocks& received) {
  if (!are_valid(sent) || !are_valid(received)) return Verdict::invalid;
  const Packed target(received);
  comm.group().all_to_all_v(Packed(sent).packed(), bytes_of(sent), target.buffer(),
                            bytes_of(received));
  target.unpack();
  return Verdict::taken;
}

/// The blocks of a gather or a scatter: a rank's own, which is for the root, and the root's.
std::pair<Blocks, Blocks> own_and_roots(const Comm& comm, const void* own_base, Count own_count,
                                        MPI_Datatype own_type, const void* roots_base,
                                        Numbers counts, Numbers starts, MPI_Datatype type,
                                        int root) {
  const bool is_root = comm.rank() == root;
  Blocks own(comm.size());
  Blocks roots = is_root ? blocks_of(comm, roots_base, counts, starts, type) : own;
  if (is_root && own_base == MPI_IN_PLACE) {
    roots[root] = {};
  } else {
    own[root] = Data(own_base, own_count, own_type);
  }
  return {std::move(own), std::move(roots)};
}

/// Every block takes the room of the longest.
void gather_padded(Comm& comm, const Data& own, const Blocks& blocks, std::size_t longest) {
  std::vector<std::byte> padded(longest * comm.size());
  const std::span mine = std::span(padded).subspan(longest * comm.rank(), longest);
  pack(own, mine.data());
  comm.group().all_gather(mine, padded);
  for (int rank = 0; rank < comm.size(); ++rank) unpack(&padded[longest * rank], blocks[rank]);
}

}  // namespace

Verdict all_gather_v(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                     Numbers out_counts, Numbers out_starts, MPI_Datatype out_type) {
  const Blocks blocks = blocks_of(comm, out, out_counts, out_starts, out_type);
  const Data own = in == MPI_IN_PLACE ? blocks[comm.rank()] : Data(in, in_count, in_type);
  if (!own.is_valid() || !are_valid(blocks)) return Verdict::invalid;
  const auto [least, most] = std::ranges::minmax(blocks, {}, &Data::bytes);
  const bool is_padded = least.bytes() != most.bytes();
  const Verdict verdict =
      comm.admit({Collective::all_gather, most.bytes() * comm.size(), is_padded});
  if (verdict != Verdict::taken) return verdict;

  if (const std::size_t expected = blocks[comm.rank()].bytes(); own.bytes() != expected) {
    throw Error(ErrorCode::invalid_argument, "this rank sends " + std::to_string(own.bytes()) +
                                                 " bytes, but its block has " +
                                                 std::to_string(expected) + ".");
  }
  if (is_padded) {
    gather_padded(comm, own, blocks, most.bytes());
  } else {
    const Packed target(blocks);
    comm.group().all_gather(Packed(own).packed(), target.buffer());
    target.unpack();
  }
  return verdict;
}

Verdict gather_v(Comm& comm, const void* in, Count in_count, MPI_Datatype in_type, void* out,
                 Numbers out_counts, Numbers out_starts, MPI_Datatype out_type, int root) {
  if (!comm.has_rank(root)) return Verdict::invalid;
  const Verdict verdict = comm.admit({Collective::all_to_all_v});
  if (verdict != Verdict::taken) return verdict;
  const auto [own, roots] =
      own_and_roots(comm, in, in_count, in_type, out, out_counts, out_starts, out_type, root);
  return exchange(comm, own, roots);
}

Verdict scatter_v(Comm& comm, const void* in, Numbers in_counts, Numbers in_starts,
                  MPI_Datatype in_type, void* out, Count out_count, MPI_Datatype out_type,
                  int root) {
  if (!comm.has_rank(root)) return Verdict::invalid;
  const Verdict verdict = comm.admit({Collective::all_to_all_v});
  if (verdict != Verdict::taken) return verdict;
  const auto [own, roots] =
      own_and_roots(comm, out, out_count, out_type, in, in_counts, in_starts, in_type, root);
  return exchange(comm, roots, own);
}

Verdict all_to_all_v(Comm& comm, const void* in, Numbers in_counts, Numbers in_starts,
                     MPI_Datatype in_type, void* out, Numbers out_counts, Numbers out_starts,
                     MPI_Datatype out_type) {
  const Verdict verdict = comm.admit({Collective::all_to_all_v});
  if (verdict != Verdict::taken) return verdict;
  const Blocks received = blocks_of(comm, out, out_counts, out_starts, out_type);
  if (in == MPI_IN_PLACE) return exchange(comm, received, received);
  return exchange(comm, blocks_of(comm, in, in_counts, in_starts, in_type), received);
}

}  // namespace collectives::mpi_layer
