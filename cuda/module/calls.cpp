#include "calls.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>

namespace collectives::cuda_module {
namespace {

/// The CUDA version whose signatures DriverApi has.
constexpr unsigned kApiVersion = 12000;

/// That of the thread's innermost InContext.
thread_local CUcontext entered_context = nullptr;

/// How many InRuntime there are, and kIsExiting. Each releases its calls to the exiting thread.
constinit std::atomic<unsigned> callers{0};
constexpr unsigned kIsExiting = 1U << 31;

/// A call may be waiting for a kernel that never ends.
constexpr std::chrono::seconds kLongestExitWait{1};

void await_callers() {
  callers.fetch_or(kIsExiting, std::memory_order_relaxed);
  const auto deadline = std::chrono::steady_clock::now() + kLongestExitWait;
  while (callers.load(std::memory_order_acquire) != kIsExiting &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

bool guard_against_exit() {
  // Exit handlers run in reverse order, and the runtime registers its own when it starts.
  int devices = 0;
  cudaGetDeviceCount(&devices);
  pthread_atfork(nullptr, nullptr, [] { callers.store(0, std::memory_order_relaxed); });
  return std::atexit(await_callers) == 0;
}

[[noreturn]] void fail(const char* call, const char* reason) {
  throw std::runtime_error(std::string(call) + ": " + reason + ".");
}

template <typename Function>
void look_up(Function& function, const char* name) {
  void* address = nullptr;
  CHECKED(cudaGetDriverEntryPointByVersion, name, &address, kApiVersion, cudaEnableLegacyStream,
          nullptr);
  if (address == nullptr) fail(name, "the CUDA driver does not have it");
  function = reinterpret_cast<Function>(address);
}

DriverApi look_up_all() {
  DriverApi api{};
#define LOOK_UP(name) look_up(api.name, #name)
  LOOK_UP(cuGetErrorString);
  LOOK_UP(cuDeviceGet);
  LOOK_UP(cuDeviceGetAttribute);
  LOOK_UP(cuDevicePrimaryCtxRetain);
  LOOK_UP(cuCtxGetCurrent);
  LOOK_UP(cuCtxPushCurrent);
  LOOK_UP(cuCtxPopCurrent);
  LOOK_UP(cuStreamWaitValue32);
  LOOK_UP(cuMemGetAllocationGranularity);
  LOOK_UP(cuMemCreate);
  LOOK_UP(cuMemRelease);
  LOOK_UP(cuMemExportToShareableHandle);
  LOOK_UP(cuMemImportFromShareableHandle);
  LOOK_UP(cuMemAddressReserve);
  LOOK_UP(cuMemAddressFree);
  LOOK_UP(cuMemMap);
  LOOK_UP(cuMemUnmap);
  LOOK_UP(cuMemSetAccess);
#undef LOOK_UP
  return api;
}

}  // namespace

void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) fail(call, cudaGetErrorString(status));
}

void check(CUresult status, const char* call) {
  if (status == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  driver_api().cuGetErrorString(status, &reason);
  fail(call, reason != nullptr ? reason : "an unknown error");
}

const DriverApi& driver_api() {
  static const DriverApi api = look_up_all();
  return api;
}

InRuntime::InRuntime() {
  [[maybe_unused]] static const bool is_guarded = guard_against_exit();
  if ((callers.fetch_add(1, std::memory_order_relaxed) & kIsExiting) == 0) return;
  callers.fetch_sub(1, std::memory_order_relaxed);
  fail("CUDA", "the process is exiting");
}

InRuntime::~InRuntime() { callers.fetch_sub(1, std::memory_order_release); }

InContext::InContext(CUcontext context) : outer_(entered_context) {
  CUcontext current = outer_;
  if (current == nullptr) CHECKED_DRIVER(cuCtxGetCurrent, &current);
  has_pushed_ = current != context;
  if (has_pushed_) CHECKED_DRIVER(cuCtxPushCurrent, context);
  entered_context = context;
}

InContext::~InContext() {
  entered_context = outer_;
  CUcontext popped = nullptr;
  if (has_pushed_) api_.cuCtxPopCurrent(&popped);
}

BesideCaptures::BesideCaptures(CUcontext context) : in_context_(context) {
  // If this fails, so does the call that it is for.
  cudaThreadExchangeStreamCaptureMode(&mode_);
}

BesideCaptures::~BesideCaptures() { cudaThreadExchangeStreamCaptureMode(&mode_); }

}  // namespace collectives::cuda_module
