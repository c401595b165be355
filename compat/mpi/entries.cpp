// The functions to which preload.c leads MPI's names: for C, for large counts and for Fortran.
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <tuple>

#include "calls.hpp"
#include "fortran.hpp"
#include "layer.hpp"
#include "narrowing.hpp"

namespace collectives::mpi_layer {
namespace {

/// The type of an argument of calls.hpp in MPI's plain form, its large-count form and Fortran.
template <typename T>
using Plain = std::conditional_t<std::is_same_v<T, Numbers>, const int*,
                                 std::conditional_t<std::is_same_v<T, Count>, int, T>>;
template <typename T>
using Large = std::conditional_t<std::is_same_v<T, Numbers>, const Count*, T>;
template <typename>
using ByReference = void*;

consteval std::size_t index_of(std::string_view function) {
  std::size_t index = 0;
  while (kFunctions.at(index) != function) ++index;
  return index;
}

/// An error code has no room for the cause, so this prints it.
[[gnu::cold, gnu::noinline]] int raise_error(std::size_t function, MPI_Comm comm,
                                             const std::exception& error) {
  const std::string name(kFunctions[function]);
  std::fprintf(stderr, "collectives: MPI_%s failed: %s\n", name.c_str(), error.what());
  PMPI_Comm_call_errhandler(comm != MPI_COMM_NULL ? comm : MPI_COMM_WORLD, MPI_ERR_OTHER);
  return MPI_ERR_OTHER;
}

template <std::size_t function, auto ours, auto theirs>
struct Entry;

template <std::size_t function, typename... Arguments, Verdict (*ours)(Comm&, Arguments...),
          auto theirs>
struct Entry<function, ours, theirs> {
  // A small call takes some hundred nanoseconds, so all but its rare paths are inlined here.
  [[gnu::flatten]] static int plain(Plain<Arguments>... arguments, MPI_Comm comm) {
    try {
      if (take(arguments..., comm)) return MPI_SUCCESS;
    } catch (const std::exception& error) {
      return raise_error(function, comm, error);
    }
    return theirs(arguments..., comm);
  }

  static int large(Large<Arguments>... arguments, MPI_Comm comm) {
    static const auto their_large = reinterpret_cast<decltype(&large)>(
        dlsym(RTLD_DEFAULT, ("PMPI_" + std::string(kFunctions[function]) + "_c").c_str()));
    Narrowing narrow(0);
    std::tuple<Plain<Arguments>..., MPI_Comm> narrowed;
    try {
      if (take(arguments..., comm)) return MPI_SUCCESS;
      if (their_large == nullptr) {
        narrow = Narrowing(entries(arguments..., comm));
        narrowed = {narrow(arguments)..., comm};
      }
    } catch (const std::exception& error) {
      return raise_error(function, comm, error);
    }
    return their_large != nullptr ? their_large(arguments..., comm) : std::apply(theirs, narrowed);
  }

  /// With mpi_f08, the program may leave `error` out.
  static void fortran(ByReference<Arguments>... arguments, const MPI_Fint* comm, MPI_Fint* error) {
    const int code = plain(from_fortran<Plain<Arguments>>(arguments)..., MPI_Comm_f2c(*comm));
    if (error != nullptr) *error = code;
  }

  /// Null unless `name` is one of this function's.
  static void* find(std::string_view name) {
    std::string stem(kFunctions[function]);
    if (name == "MPI_" + stem) return reinterpret_cast<void*>(&plain);
    if constexpr (function == index_of("Barrier")) {
      if (name == "mpi_barrier_f08_") return reinterpret_cast<void*>(&fortran);
    } else {
      if (name == "MPI_" + stem + "_c") return reinterpret_cast<void*>(&large);
    }
#ifdef OPEN_MPI
    stem.front() = static_cast<char>(std::tolower(stem.front()));
    if ((name == "mpi_" + stem + "_" || name == "ompi_" + stem + "_f") && can_take_fortran()) {
      return reinterpret_cast<void*>(&fortran);
    }
#endif
    return nullptr;
  }

 private:
  static bool take(Arguments... arguments, MPI_Comm handle) {
    Layer* const layer = Layer::current;
    if (layer == nullptr || handle == MPI_COMM_NULL) return false;
    Comm& comm = layer->comms[handle];
    const Verdict verdict =
        comm.verdict() == Verdict::taken ? ours(comm, arguments...) : comm.verdict();
    if (layer->job.logs()) layer->tally.count(function, verdict);
    return verdict == Verdict::taken;
  }

  static int entries([[maybe_unused]] Large<Arguments>... arguments, MPI_Comm comm) {
    if constexpr (function == index_of("Gatherv") || function == index_of("Scatterv")) {
      const int root = std::get<sizeof...(Arguments) - 1>(std::tie(arguments...));
      return entries_of_arrays(comm, false, root);
    }
    if (!(std::is_same_v<Arguments, Numbers> || ...)) return 0;
    return entries_of_arrays(comm, function == index_of("Reduce_scatter"), {});
  }
};

constexpr std::array<void* (*)(std::string_view), kFunctions.size()> kFinders{
    Entry<index_of("Allgather"), all_gather, PMPI_Allgather>::find,
    Entry<index_of("Allgatherv"), all_gather_v, PMPI_Allgatherv>::find,
    Entry<index_of("Allreduce"), all_reduce, PMPI_Allreduce>::find,
    Entry<index_of("Alltoall"), all_to_all, PMPI_Alltoall>::find,
    Entry<index_of("Alltoallv"), all_to_all_v, PMPI_Alltoallv>::find,
    Entry<index_of("Barrier"), barrier, PMPI_Barrier>::find,
    Entry<index_of("Bcast"), broadcast, PMPI_Bcast>::find,
    Entry<index_of("Gather"), gather, PMPI_Gather>::find,
    Entry<index_of("Gatherv"), gather_v, PMPI_Gatherv>::find,
    Entry<index_of("Reduce"), reduce, PMPI_Reduce>::find,
    Entry<index_of("Reduce_scatter"), reduce_scatter, PMPI_Reduce_scatter>::find,
    Entry<index_of("Reduce_scatter_block"), reduce_scatter_block, PMPI_Reduce_scatter_block>::find,
    Entry<index_of("Scatter"), scatter, PMPI_Scatter>::find,
    Entry<index_of("Scatterv"), scatter_v, PMPI_Scatterv>::find,
};

}  // namespace
}  // namespace collectives::mpi_layer

/// The function for one of the names of preload.c. Null if MPI's own is to be called.
extern "C" COLLECTIVES_API void* collectives_mpi_find(const char* name) {
  for (const auto find : collectives::mpi_layer::kFinders) {
    if (void* const found = find(name)) return found;
  }
  return nullptr;
}

extern "C" COLLECTIVES_API void collectives_mpi_start() { collectives::mpi_layer::Layer::start(); }
