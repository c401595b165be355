#include "runtime.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "abi.hpp"

namespace collectives::mpi {
namespace {

// For a peer that is frozen, or busy elsewhere. One that is in a call answers at once.
constexpr std::chrono::seconds kLongestClose{1};

[[noreturn]] void refuse(const std::string& reason) { throw Error(ErrorCode::unsupported, reason); }

bool is_finalized() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

/// The application's MPI takes the place of the one that this module was linked to. This looks at
/// the PMPI names, since a profiler may take the place of the others.
Library find_library() {
  constexpr std::size_t kLongestVersionOfAnyMpi = 1 << 15;
  std::string version(kLongestVersionOfAnyMpi, '\0');
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  version.resize(version.find('\0'));

  void* const in_use = reinterpret_cast<void*>(&PMPI_Get_library_version);
  Dl_info library{};
  Dl_info module{};
  dladdr(in_use, &library);
  dladdr(reinterpret_cast<void*>(&find_library), &module);
  // A search from the module's handle sees only the libraries that it was linked to.
  const std::unique_ptr<void, int (*)(void*)> handle(
      dlopen(module.dli_fname, RTLD_NOW | RTLD_NOLOAD), dlclose);
  return {version, library.dli_fname != nullptr ? library.dli_fname : "",
          handle && dlsym(handle.get(), "PMPI_Get_library_version") == in_use};
}

void require_same_abi() {
#if defined(OPEN_MPI)
  constexpr Abi kBuiltFor = Abi::open_mpi;
#elif defined(MPICH_VERSION)
  constexpr Abi kBuiltFor = Abi::mpich;
#else
  constexpr Abi kBuiltFor = Abi::other;
#endif
  if (const auto conflict = find_abi_conflict(kBuiltFor, find_library())) refuse(*conflict);
}

/// A process that fails must not wait in MPI_Finalize for peers that wait for it: without that
/// call, the launcher ends them. Nor may a forked child speak for its parent.
void finalize_at_exit(int status, void* starter) {
  if (status == 0 && getpid() == reinterpret_cast<std::intptr_t>(starter) && !is_finalized()) {
    MPI_Finalize();
  }
}

void start_mpi() {
  // Otherwise each process would start an MPI job of its own, with a daemon.
  const std::array marks{"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"};
  if (std::ranges::none_of(marks, [](const char* name) { return std::getenv(name); })) {
    refuse("it needs a job that mpirun or srun has started, or a program that calls MPI_Init.");
  }

  // MPI's own plug-ins may look for its symbols among the global ones.
  if (Dl_info library{}; dladdr(reinterpret_cast<void*>(&MPI_Init), &library) != 0) {
    dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  }

  // With this variable the user tells Open MPI's MPI_Init which level to take.
  if (std::getenv("OMPI_MPI_THREAD_LEVEL") != nullptr) {
    check("MPI_Init", MPI_Init(nullptr, nullptr));
  } else {
    int provided = 0;
    check("MPI_Init_thread", MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided));
  }
  on_exit(finalize_at_exit, reinterpret_cast<void*>(std::intptr_t{getpid()}));
}

}  // namespace

Runtime& Runtime::instance() {
  if (is_finalized()) refuse("MPI has been finalized, and cannot start again.");
  // Never destroyed, since MPI may end, and communicators may be destroyed, later than that.
  static auto* const runtime = new Runtime;
  return *runtime;
}

Runtime::Runtime() {
  require_same_abi();
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized == 0) start_mpi();
  MPI_Query_thread(&thread_level_);

  check("MPI_Comm_create_keyval",
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &private_comm_key_,
                               nullptr));
  const auto on_finalize = [](MPI_Comm, int, void* runtime, void*) -> int {
    static_cast<Runtime*>(runtime)->end();
    return MPI_SUCCESS;
  };
  int end_key = MPI_KEYVAL_INVALID;
  check("MPI_Comm_create_keyval",
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &end_key, nullptr));
  check("MPI_Comm_set_attr", MPI_Comm_set_attr(MPI_COMM_SELF, end_key, this));
}

PrivateComm& Runtime::private_comm_for(std::optional<MPI_Fint> parent) {
  MPI_Comm comm = parent ? MPI_Comm_f2c(*parent) : MPI_COMM_WORLD;
  void* known = nullptr;
  int found = 0;
  check("MPI_Comm_get_attr",
        MPI_Comm_get_attr(comm, private_comm_key_, static_cast<void*>(&known), &found));
  if (found != 0) return *static_cast<PrivateComm*>(known);

  // Without the lock, since the peers may first need another job's requests to move.
  PrivateComm made(comm);
  const auto lock = enter();
  PrivateComm& private_comm = private_comms_.emplace_back(std::move(made));
  check("MPI_Comm_set_attr", MPI_Comm_set_attr(comm, private_comm_key_, &private_comm));
  return private_comm;
}

std::uint32_t Runtime::draw_serial() {
  const auto lock = enter();
  return ++last_serial_;
}

std::unique_lock<std::mutex> Runtime::enter() {
  std::unique_lock lock(mutex_, std::defer_lock);
  // At a lower level, one thread makes all MPI calls.
  if (thread_level_ >= MPI_THREAD_SERIALIZED) lock.lock();
  if (has_ended_) {
    throw Error(ErrorCode::system,
                "MPI has been finalized. Finish every call over mpi before MPI_Finalize.");
  }
  return lock;
}

std::unique_ptr<Link> Runtime::open(PrivateComm& private_comm, const LinkName& name) {
  auto link = std::make_unique<Link>(private_comm, name);
  links_.insert(link.get());
  return link;
}

void Runtime::close(std::vector<std::unique_ptr<Link>> links) noexcept {
  const std::lock_guard lock(mutex_);
  std::erase(links, nullptr);
  const auto deadline = std::chrono::steady_clock::now() + kLongestClose;
  const auto wait_while = [&](bool (Link::*holds)()) {
    try {
      while (!has_ended_ && std::ranges::any_of(links, holds) &&
             std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();
      }
    } catch (...) {  // NOLINT(bugprone-empty-catch): an MPI that fails moves nothing more.
    }
  };
  // In this order, so that the notice of an end's closing also says that it reads no more.
  wait_while(&Link::reads_peers_buffer);
  for (const auto& link : links) {
    link->close();
    links_.erase(link.get());
  }
  wait_while(&Link::lends_callers_buffer);
}

void Runtime::end() {
  const std::lock_guard lock(mutex_);
  has_ended_ = true;
  for (Link* link : links_) link->close();
  try {
    for (PrivateComm& private_comm : private_comms_) private_comm.shut();
  } catch (...) {  // NOLINT(bugprone-empty-catch): it only tidies up, and MPI is the caller.
  }
}

}  // namespace collectives::mpi
