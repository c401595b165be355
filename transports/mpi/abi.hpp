// Whether a program's MPI can take the place of the one that this module was compiled for. The ABIs
// differ in every handle and constant, so the first real call to a foreign one would crash.
#pragma once

#include <optional>
#include <string>

namespace collectives::mpi {

enum class Abi { open_mpi, mpich, other };

/// The MPI library that this module's calls go to.
struct Library {
  std::string version;  ///< From MPI_Get_library_version.
  std::string file;
  bool is_linked = false;  ///< It is the one that the module brings along, and not the program's.
};

/// Why a module that was compiled for `built_for` must not call `library`. Empty if it may.
std::optional<std::string> find_abi_conflict(Abi built_for, const Library& library);

}  // namespace collectives::mpi
