// Calling CUDA: the check of every result, and the driver's entry points.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

namespace collectives::cuda_module {

/// Throw std::runtime_error unless the call has succeeded.
void check(cudaError_t status, const char* call);
void check(CUresult status, const char* call);

#define CHECKED(function, ...) check(function(__VA_ARGS__), #function)
#define CHECKED_DRIVER(function, ...) check(driver_api().function(__VA_ARGS__), #function)

/// They are looked up through the runtime, so that the module loads where there is no driver.
struct DriverApi {
  PFN_cuGetErrorString_v6000 cuGetErrorString;
  PFN_cuDeviceGet_v2000 cuDeviceGet;
  PFN_cuDeviceGetAttribute_v2000 cuDeviceGetAttribute;
  PFN_cuDevicePrimaryCtxRetain_v7000 cuDevicePrimaryCtxRetain;
  PFN_cuCtxGetCurrent_v4000 cuCtxGetCurrent;
  PFN_cuCtxPushCurrent_v4000 cuCtxPushCurrent;
  PFN_cuCtxPopCurrent_v4000 cuCtxPopCurrent;
  PFN_cuStreamWaitValue32_v11070 cuStreamWaitValue32;
  PFN_cuMemGetAllocationGranularity_v10020 cuMemGetAllocationGranularity;
  PFN_cuMemCreate_v10020 cuMemCreate;
  PFN_cuMemRelease_v10020 cuMemRelease;
  PFN_cuMemExportToShareableHandle_v10020 cuMemExportToShareableHandle;
  PFN_cuMemImportFromShareableHandle_v10020 cuMemImportFromShareableHandle;
  PFN_cuMemAddressReserve_v10020 cuMemAddressReserve;
  PFN_cuMemAddressFree_v10020 cuMemAddressFree;
  PFN_cuMemMap_v10020 cuMemMap;
  PFN_cuMemUnmap_v10020 cuMemUnmap;
  PFN_cuMemSetAccess_v10020 cuMemSetAccess;
};

const DriverApi& driver_api();

/// The runtime destroys itself when the process exits, and a call that another thread is in then
/// crashes. So every call is made while one of these lives. An exit first waits up to a second for
/// them, and later ones throw.
class InRuntime {
 public:
  InRuntime();
  InRuntime(const InRuntime&) = delete;
  InRuntime& operator=(const InRuntime&) = delete;
  ~InRuntime();
};

/// While it lives, the thread's calls go to `context`. Within another such, it costs no call.
/// Restoring the thread's device by cudaSetDevice would create a context on it.
class InContext {
 public:
  explicit InContext(CUcontext context);
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext();

 private:
  InRuntime in_runtime_;
  const DriverApi& api_ = driver_api();
  CUcontext outer_;
  bool has_pushed_ = false;
};

/// The same, for calls that a capture forbids by default although they do not touch its streams.
class BesideCaptures {
 public:
  explicit BesideCaptures(CUcontext context);
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;
  ~BesideCaptures();

 private:
  InContext in_context_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// For a deleter. A context that has failed, or a process that exits, frees everything itself.
template <typename Free>
void free_in(CUcontext context, Free free) noexcept {
  try {
    const BesideCaptures scope(context);
    free();
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace collectives::cuda_module
