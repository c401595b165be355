#include "abi.hpp"

#include <array>
#include <sstream>
#include <string_view>

namespace collectives::mpi {
namespace {

struct Product {
  std::string_view words;  // In the first line of its version.
  Abi abi;
};

// Cray's and ParaStation's say MPICH. IBM's Spectrum MPI and NVIDIA's HPC-X say Open MPI.
constexpr std::array kProducts{
    Product{"Open MPI", Abi::open_mpi}, Product{"FUJITSU MPI", Abi::open_mpi},
    Product{"MPICH", Abi::mpich},       Product{"Intel(R) MPI", Abi::mpich},
    Product{"MVAPICH", Abi::mpich},     Product{"HPE HMPT", Abi::mpich},
};

/// The version up to its first comma or line end, with single blanks.
std::string name_of(const Library& library) {
  std::istringstream words(library.version.substr(0, library.version.find_first_of(",\n")));
  std::string name;
  for (std::string word; words >> word;) name += (name.empty() ? "" : " ") + word;
  return name.empty() ? "an MPI without a name" : name;
}

Abi abi_of(const Library& library) {
  // The ABI of the MPI 5 standard, which any product may offer beside its own.
  if (library.file.find("libmpi_abi.") != std::string::npos) return Abi::other;
  const std::string name = name_of(library);
  for (const auto& [words, abi] : kProducts) {
    if (name.find(words) != std::string::npos) return abi;
  }
  return Abi::other;
}

}  // namespace

std::optional<std::string> find_abi_conflict(Abi built_for, const Library& library) {
  const Abi abi = abi_of(library);
  if (abi == Abi::other || built_for == Abi::other ? library.is_linked : abi == built_for)
    return {};
  const std::string ours = built_for == Abi::open_mpi ? "Open MPI"
                           : built_for == Abi::mpich  ? "MPICH"
                                                      : "another MPI";
  return "it was built for the ABI of " + ours + ", but the program uses " + name_of(library) +
         " (" + library.file +
         "). Build the library with the program's MPI, or use another transport.";
}

}  // namespace collectives::mpi
