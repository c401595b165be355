// A reduction has the same count, type and operation on every rank.
#include <algorithm>
#include <memory>
#include <vector>

#include "calls.hpp"

namespace collectives::mpi_layer {
namespace {

Buffer elements_at(const void* base, std::size_t count, DataType type) {
  return {const_cast<void*>(base), count, type, MemoryKind::host};
}

[[gnu::cold, gnu::noinline]] void reduce_copies(const void* in, std::size_t in_count, void* out,
                                                std::size_t out_count, DataType type, auto call) {
  const auto* first = static_cast<const std::byte*>(in);
  const std::vector<std::byte> terms(first, first + in_count * size_of(type));
  std::vector<std::byte> result(out_count * size_of(type));
  call(elements_at(terms.data(), in_count, type), elements_at(result.data(), out_count, type));
  std::ranges::copy(result, static_cast<std::byte*>(out));
}

/// Has `call` reduce from one buffer to another. MPI takes them at any address, and the library
/// only aligned.
void reduce_aligned(const void* in, std::size_t in_count, void* out, std::size_t out_count,
                    DataType type, auto call) {
  const auto addresses =
      reinterpret_cast<std::uintptr_t>(in) | reinterpret_cast<std::uintptr_t>(out);
  if ((addresses & (size_of(type) - 1)) != 0) {
    return reduce_copies(in, in_count, out, out_count, type, call);
  }
  call(elements_at(in, in_count, type), elements_at(out, out_count, type));
}

/// `counts(rank)` of MPI's elements go to each rank.
Verdict scatter_reduction(Comm& comm, const void* in, void* out, const auto& counts,
                          MPI_Datatype mpi_type, MPI_Op mpi_op) {
  const std::optional<Reduction> reduction = reduction_of(mpi_type, mpi_op);
  if (!reduction) return Verdict::other_reduction;
  const DataType type = reduction->type;
  const auto elements_of = [&](int rank) -> std::size_t { return counts(rank) * reduction->parts; };
  std::size_t total = 0;
  std::size_t before = 0;
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (counts(rank) < 0 || out == MPI_IN_PLACE) return Verdict::invalid;
    if (rank == comm.rank()) before = total;
    total += elements_of(rank);
  }
  bool is_cut_as_ours = true;
  for (int rank = 0; rank < comm.size() && is_cut_as_ours; ++rank) {
    is_cut_as_ours = elements_of(rank) == block_of(total, comm.size(), rank).count;
  }
  const Verdict verdict =
      comm.admit({Collective::reduce_scatter, total * size_of(type), !is_cut_as_ours});
  if (verdict != Verdict::taken) return verdict;

  const ReduceOptions options{.op = reduction->op};
  const auto call = [&](const Buffer& from, const Buffer& to) {
    is_cut_as_ours ? comm.group().reduce_scatter(from, to, options)
                   : comm.group().all_reduce(from, to, options);
  };
  const std::size_t own = elements_of(comm.rank());
  if (is_cut_as_ours && in != MPI_IN_PLACE) {
    reduce_aligned(in, total, out, own, type, call);
    return verdict;
  }
  // In place, the library would leave a rank's block where it is. MPI puts it at the start of the
  // buffer, and programs count on the rest being unchanged.
  const std::size_t length = is_cut_as_ours ? own : total;
  const auto result = std::make_unique_for_overwrite<std::byte[]>(length * size_of(type));
  reduce_aligned(in == MPI_IN_PLACE ? out : in, total, result.get(), length, type, call);
  std::copy_n(result.get() + (is_cut_as_ours ? 0 : before * size_of(type)), own * size_of(type),
              static_cast<std::byte*>(out));
  return verdict;
}

}  // namespace

Verdict all_reduce(Comm& comm, const void* in, void* out, Count count, MPI_Datatype type,
                   MPI_Op op) {
  const std::optional<Reduction> ours = reduction_of(type, op);
  if (!ours) return Verdict::other_reduction;
  if (count < 0 || out == MPI_IN_PLACE) return Verdict::invalid;
  const std::size_t elements = count * ours->parts;
  const Verdict verdict = comm.admit({Collective::all_reduce, elements * size_of(ours->type)});
  if (verdict != Verdict::taken) return verdict;

  reduce_aligned(in == MPI_IN_PLACE ? out : in, elements, out, elements, ours->type,
                 [&comm, how = ours->op](const Buffer& from, const Buffer& to) {
                   comm.group().all_reduce(from, to, {.op = how});
                 });
  return verdict;
}

Verdict reduce(Comm& comm, const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op,
               int root) {
  const std::optional<Reduction> ours = reduction_of(type, op);
  if (!ours) return Verdict::other_reduction;
  const bool is_root = comm.rank() == root;
  if (count < 0 || !comm.has_rank(root) || (is_root ? out : in) == MPI_IN_PLACE) {
    return Verdict::invalid;
  }
  const std::size_t elements = count * ours->parts;
  const Verdict verdict = comm.admit({Collective::reduce, elements * size_of(ours->type)});
  if (verdict != Verdict::taken) return verdict;

  reduce_aligned(in == MPI_IN_PLACE ? out : in, elements, is_root ? out : nullptr,
                 is_root ? elements : 0, ours->type,
                 [&comm, how = ours->op, root](const Buffer& from, const Buffer& to) {
                   comm.group().reduce(from, to, {.op = how, .root = root});
                 });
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
