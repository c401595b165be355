#include "layer.hpp"

#include <cstdio>
#include <utility>

#include "errors.hpp"

namespace collectives::mpi_layer {
namespace {

/// MPI_Finalize first deletes the attributes of MPI_COMM_SELF, and the oldest of them last.
void finish_with_mpi() {
  const auto finish = [](MPI_Comm, int, void*, void*) -> int {
    // It is never freed, since MPI deletes the attributes of other communicators later.
    static Layer* const layer = std::exchange(Layer::current, nullptr);
    if (layer->job.logs()) layer->tally.print(layer->job.world());
    layer->job.close();
    return MPI_SUCCESS;
  };
  int keyval = MPI_KEYVAL_INVALID;
  check("MPI_Comm_create_keyval",
        PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &keyval, nullptr));
  check("MPI_Comm_set_attr", PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, nullptr));
}

}  // namespace

void Layer::start() noexcept {
  static bool has_started = false;
  int is_initialized = 0;
  PMPI_Initialized(&is_initialized);
  if (is_initialized == 0 || std::exchange(has_started, true)) return;
  try {
    current = new Layer;
    finish_with_mpi();
    Comm& world = current->comms[MPI_COMM_WORLD];
    if (world.verdict() == Verdict::taken) world.attach();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "collectives: the MPI layer cannot start: %s\n", error.what());
    PMPI_Abort(MPI_COMM_WORLD, 1);
  }
}

}  // namespace collectives::mpi_layer
