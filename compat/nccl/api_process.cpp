// The calls that concern no one communicator: the version, errors and memory.
#include <collectives/local_device.hpp>

#include <map>
#include <mutex>

#include "errors.hpp"

namespace collectives::nccl {
namespace {

struct Allocations {
  std::mutex mutex;
  std::map<void*, std::shared_ptr<std::byte>> by_address;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

NCCL_ENTRY Result ncclGetVersion(int* version) {
  return guarded(__func__, [&] { required(version, "version") = kNcclVersion; });
}

/// Many programs print only this.
NCCL_ENTRY const char* ncclGetErrorString(Result result) {
#define AND_MORE " (from the collectives library; NCCL_DEBUG=WARN prints the cause)"
  switch (result) {
    case Result::success:
      return "success";
    case Result::cuda_error:
      return "CUDA has failed" AND_MORE;
    case Result::system_error:
      return "the system or the device has refused something" AND_MORE;
    case Result::internal_error:
      return "internal error" AND_MORE;
    case Result::invalid_argument:
      return "an argument is wrong" AND_MORE;
    case Result::invalid_usage:
      return "the call is unsupported, out of order, or unlike the other ranks'" AND_MORE;
    case Result::remote_error:
      return "another rank has failed or left" AND_MORE;
    case Result::in_progress:
      return "still in progress";
  }
#undef AND_MORE
  return "no result of this layer's";
}

NCCL_ENTRY const char* ncclGetLastError(Handle /*comm*/) { return last_error(); }

/// The variables that ask for errors to be printed are read at each error, so nothing is kept.
NCCL_ENTRY void ncclResetDebugInit() {}

NCCL_ENTRY Result ncclMemAlloc(void** pointer, std::size_t bytes) {
  return guarded(__func__, [&] {
    required(pointer, "ptr") = nullptr;
    if (bytes == 0) return;
    const std::shared_ptr<std::byte> memory = allocate_on_current_device(bytes);
    auto& allocations = lasting<Allocations>();
    const std::lock_guard lock(allocations.mutex);
    allocations.by_address[memory.get()] = memory;
    *pointer = memory.get();
  });
}

NCCL_ENTRY Result ncclMemFree(void* pointer) {
  return guarded(__func__, [&] {
    if (pointer == nullptr) return;
    auto& allocations = lasting<Allocations>();
    std::unique_lock lock(allocations.mutex);
    const auto allocation = allocations.by_address.extract(pointer);
    lock.unlock();  // Freeing waits for the device.
    if (!allocation) fail(Result::invalid_argument, "`ptr` is not from ncclMemAlloc, or is free.");
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace collectives::nccl
