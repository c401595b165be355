// A reduction has the same count, type and operation on every rank.
#include "calls.hpp"
#include "packed.hpp"

namespace collectives::mpi_layer {
namespace {

/// `terms` and `result` are the program's buffers, of which a rank may have no `result`.
Verdict admit_reduction(Comm& comm, const Shape& shape, const Data& terms, const Data& result,
                        const std::optional<Reduction>& reduction) {
  if (!terms.is_valid() || !result.is_valid()) return Verdict::invalid;
  return reduction ? comm.admit(shape) : Verdict::other_reduction;
}

/// `counts(rank)` elements of the reduction go to each rank.
Verdict scatter_reduction(Comm& comm, const void* in, void* out, const auto& counts,
                          MPI_Datatype type, MPI_Op op) {
  Count total = 0;
  Count before = 0;
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (counts(rank) < 0) return Verdict::invalid;
    if (rank == comm.rank()) before = total;
    total += counts(rank);
  }
  const bool in_place = in == MPI_IN_PLACE;
  const Data terms(in_place ? out : in, total, type);
  const Data own(out, counts(comm.rank()), type);
  const std::optional<Reduction> reduction = terms.reduction(op);
  if (!reduction) return terms.is_valid() ? Verdict::other_reduction : Verdict::invalid;

  const auto elements = [&](Count count) {
    return terms.part(0, count).bytes() / size_of(reduction->type);
  };
  bool is_cut_as_ours = true;
  for (int rank = 0; rank < comm.size() && is_cut_as_ours; ++rank) {
    is_cut_as_ours = elements(counts(rank)) == block_of(elements(total), comm.size(), rank).count;
  }
  const Shape shape{Collective::reduce_scatter, terms.bytes(), !is_cut_as_ours};
  const Verdict verdict = admit_reduction(comm, shape, terms, own, reduction);
  if (verdict != Verdict::taken) return verdict;

  const Packed source(terms, reduction->type);
  const Buffer all = source.packed();
  const std::size_t offset = terms.part(0, before).bytes();
  if (!is_cut_as_ours) {
    const auto whole = std::make_unique_for_overwrite<std::byte[]>(all.bytes());
    comm.group().all_reduce(all, {whole.get(), all.count(), all.type(), MemoryKind::host},
                            {.op = reduction->op});
    unpack(whole.get() + offset, own);
  } else if (in_place) {
    // The library leaves a rank's block where it is, and MPI at the start of the buffer.
    std::byte* const block = static_cast<std::byte*>(all.data()) + offset;
    comm.group().reduce_scatter(all, {block, elements(own.count()), all.type(), MemoryKind::host},
                                {.op = reduction->op});
    unpack(block, own);
  } else {
    const Packed target(own, reduction->type);
    comm.group().reduce_scatter(all, target.buffer(), {.op = reduction->op});
    target.unpack();
  }
  return verdict;
}

}  // namespace

Verdict all_reduce(Comm& comm, const void* in, void* out, Count count, MPI_Datatype type,
                   MPI_Op op) {
  const Data result(out, count, type);
  const Data terms = in == MPI_IN_PLACE ? result : result.at(in);
  const std::optional<Reduction> reduction = terms.reduction(op);
  const Shape shape{Collective::all_reduce, terms.bytes()};
  const Verdict verdict = admit_reduction(comm, shape, terms, result, reduction);
  if (verdict != Verdict::taken) return verdict;

  const Packed source(terms, reduction->type);
  const Packed target(result, reduction->type);
  comm.group().all_reduce(source.packed(), target.buffer(), {.op = reduction->op});
  target.unpack();
  return verdict;
}

Verdict reduce(Comm& comm, const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op,
               int root) {
  if (!comm.has_rank(root)) return Verdict::invalid;
  const bool is_root = comm.rank() == root;
  const Data terms(is_root && in == MPI_IN_PLACE ? out : in, count, type);
  const Data result = is_root ? terms.at(out) : Data();
  const std::optional<Reduction> reduction = terms.reduction(op);
  const Shape shape{Collective::reduce, terms.bytes()};
  const Verdict verdict = admit_reduction(comm, shape, terms, result, reduction);
  if (verdict != Verdict::taken) return verdict;

  const Packed source(terms, reduction->type);
  const Packed target(result, reduction->type);
  comm.group().reduce(source.packed(), target.buffer(), {.op = reduction->op, .root = root});
  target.unpack();
  return verdict;
}

Verdict reduce_scatter_block(Comm& comm, const void* in, void* out, Count count, MPI_Datatype type,
                             MPI_Op op) {
  return scatter_reduction(comm, in, out, [&](int) { return count; }, type, op);
}

Verdict reduce_scatter(Comm& comm, const void* in, void* out, Numbers counts, MPI_Datatype type,
                       MPI_Op op) {
  return scatter_reduction(comm, in, out, [&](int rank) { return counts[rank]; }, type, op);
}

}  // namespace collectives::mpi_layer
