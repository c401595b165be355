#include "peer_module.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <filesystem>

#include "notation/notation.hpp"

namespace collectives::bench {
namespace {

std::string find_module(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;

  const std::filesystem::path bin = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const char* folder : {INSTALLED_PEER_FOLDER, BUILT_PEER_FOLDER}) {
    const std::filesystem::path path = bin / folder / fmt::format("bench-{}.so", name);
    if (std::filesystem::exists(path)) return path;
  }
  if (name == "mpi") {
    throw UsageError("this build has no module for MPI. Install MPI's headers and build again.");
  }
  if (name == "mpich" || name == "gloo") {
    throw UsageError(
        fmt::format("this build has no module for {}. Install its headers and build again.", name));
  }
  if (name == "nccl") {
    throw UsageError(
        "this build has no module for NCCL. Install CUDA and NCCL 2.28 or later, and build again.");
  }
  if (name == "impi" || name == "mpich5" || name == "openmpi5" || name == "oneccl") {
    throw UsageError(fmt::format(
        "this build has no module for {0}. Run `scripts/install-peers {0}`, and build as it says.",
        name));
  }
  throw UsageError(
      fmt::format("there is no peer '{}'. Give mpi, mpich, impi, mpich5, openmpi5, oneccl, gloo, "
                  "nccl, raise, or the path of a module.",
                  name));
}

}  // namespace

PeerFactory load_peer_module(const std::string& name) {
  // Global, because Open MPI's own plug-ins look for its symbols there. It is never closed, because
  // such libraries leave threads and exit handlers behind.
  void* module = dlopen(find_module(name).c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* factory = module == nullptr ? nullptr : dlsym(module, "collectives_bench_peer");
  if (factory == nullptr) {
    throw UsageError(fmt::format("cannot load the peer '{}': {}.", name, dlerror()));
  }
  return reinterpret_cast<PeerFactory>(factory);
}

}  // namespace collectives::bench
