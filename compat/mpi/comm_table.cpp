#include "comm_table.hpp"

#include <array>

#include "errors.hpp"

namespace collectives::mpi_layer {

CommTable::CommTable(Job& job) : job_(job), world_(job, MPI_COMM_WORLD) {
  const auto on_free = [](MPI_Comm, int, void* comm, void* table) -> int {
    static_cast<CommTable*>(table)->frees_.fetch_add(1, std::memory_order_relaxed);
    delete static_cast<Comm*>(comm);
    return MPI_SUCCESS;
  };
  check("MPI_Comm_create_keyval",
        PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_free, &keyval_, this));
}

/// To ask MPI for an attribute takes a lock and a search, so each thread remembers a few.
Comm& CommTable::find_other(MPI_Comm handle) {
  struct Recent {
    std::uint64_t frees;
    std::size_t added;
    std::array<std::pair<MPI_Comm, Comm*>, 8> entries;
  };
  thread_local constinit Recent of_this_thread{};
  Recent& recent = of_this_thread;
  const std::uint64_t frees = frees_.load(std::memory_order_relaxed);
  if (recent.frees != frees) recent = {.frees = frees};
  for (const auto& [known, comm] : recent.entries) {
    if (known == handle && comm != nullptr) return *comm;
  }
  Comm& comm = attribute_of(handle);
  recent.entries[recent.added++ % recent.entries.size()] = {handle, &comm};
  return comm;
}

Comm& CommTable::attribute_of(MPI_Comm handle) {
  void* known = nullptr;
  int is_found = 0;
  check("MPI_Comm_get_attr",
        PMPI_Comm_get_attr(handle, keyval_, static_cast<void*>(&known), &is_found));
  if (is_found != 0) return *static_cast<Comm*>(known);
  auto comm = std::make_unique<Comm>(job_, handle);
  check("MPI_Comm_set_attr", PMPI_Comm_set_attr(handle, keyval_, comm.get()));
  return *comm.release();
}

}  // namespace collectives::mpi_layer
