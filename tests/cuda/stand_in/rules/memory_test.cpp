#include "fixture.hpp"

namespace collectives::stand_in {
namespace {

class MemoryRules : public Rules {
 protected:
  static CUresult create(CUmemGenericAllocationHandle& handle, int ordinal,
                         std::size_t bytes = kGranularity) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = kByFd;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
    return cuMemCreate(&handle, bytes, &properties, 0);
  }

  static CUresult import(CUmemGenericAllocationHandle& handle, std::uintptr_t fd) {
    return cuMemImportFromShareableHandle(&handle, reinterpret_cast<void*>(fd), kByFd);
  }

  /// And releases the handle.
  static CUdeviceptr map(CUmemGenericAllocationHandle handle) {
    CUdeviceptr address = 0;
    EXPECT_OK(cuMemAddressReserve(&address, kGranularity, 0, 0, 0));
    EXPECT_OK(cuMemMap(address, kGranularity, 0, handle, 0));
    EXPECT_OK(cuMemRelease(handle));
    return address;
  }

  static void unmap(CUdeviceptr address) {
    EXPECT_OK(cuMemUnmap(address, kGranularity));
    EXPECT_OK(cuMemAddressFree(address, kGranularity));
  }

  static CUresult grant(CUdeviceptr address, int ordinal = 0) {
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, ordinal},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return cuMemSetAccess(address, kGranularity, &access, 1);
  }

  cudaError_t read(void* to, CUdeviceptr from, std::size_t bytes = 4) const {
    return cudaMemcpyAsync(to, reinterpret_cast<void*>(from), bytes, cudaMemcpyDefault, first);
  }
};

TEST_F(MemoryRules, FreshMemoryIsGarbageAndOnlyPinnedMemoryIsTheHosts) {
  EXPECT_EQ(word[1], 0xa5a5a5a5);
  std::uint32_t value = 0;
  EXPECT_OK(read(&value, address_of(memory)));
  EXPECT_EQ(value, 0xa5a5a5a5);
  EXPECT_DEATH(*static_cast<volatile char*>(memory) = 0, "");
}

TEST_F(MemoryRules, ACopyStaysWithinItsAllocationAndAFreeMatchesIt) {
  std::array<char, 65> host{};
  EXPECT_EQ(read(host.data(), address_of(memory), 65), cudaErrorInvalidValue);
  EXPECT_EQ(read(word, address_of(memory), 9), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(word), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFreeHost(memory), cudaErrorInvalidValue);
}

TEST_F(MemoryRules, ACopyToPageableMemoryWaitsForItsStream) {
  std::uint32_t value = 0;
  hold(first);
  EXPECT_OK(read(word + 1, address_of(memory)));
  expect_to_wait([&] { return read(&value, address_of(memory)); });
}

TEST_F(MemoryRules, VirtualMemoryComesInGranulesAndInOrder) {
  CUmemGenericAllocationHandle handle{};
  CUdeviceptr address = 0;
  EXPECT_EQ(create(handle, 0, 4096), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAddressReserve(&address, 4096, 0, 0, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemAddressReserve(&address, kGranularity, 0, 0, 0));
  EXPECT_OK(create(handle, 0));
  EXPECT_EQ(grant(address), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemMap(address + kGranularity, kGranularity, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemMap(address, kGranularity, 0, handle, 0));
  EXPECT_EQ(cuMemMap(address, kGranularity, 0, handle, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(cuMemRelease(handle));
  std::uint32_t value = 0;
  EXPECT_EQ(read(&value, address), cudaErrorInvalidValue);
  EXPECT_DEATH(launch(kCall, address, first), "cuMemSetAccess");
  EXPECT_OK(grant(address));
  EXPECT_OK(read(&value, address));
  EXPECT_EQ(value, 0xa5a5a5a5);
  EXPECT_EQ(cuMemUnmap(address, 4096), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemAddressFree(address, kGranularity), CUDA_ERROR_INVALID_VALUE);
  hold(first);
  expect_to_wait([&] { return cuMemUnmap(address, kGranularity); });
  EXPECT_OK(cuMemAddressFree(address, kGranularity));
  EXPECT_EQ(read(&value, address), cudaErrorInvalidValue);
}

TEST_F(MemoryRules, AccessToAPeersMemoryNeedsPeerAccess) {
  reopen_with("STAND_IN_FAULT", "no_peer_access");
  CUmemGenericAllocationHandle handle{};
  create(handle, 1);
  const CUdeviceptr address = map(handle);
  EXPECT_EQ(grant(address, 0), CUDA_ERROR_INVALID_DEVICE);
  EXPECT_OK(grant(address, 1));
  unmap(address);
}

TEST_F(MemoryRules, AnImportSharesOneMappingOutlivesItsExporterAndIsNotOwned) {
  const Counts before = counts();
  CUmemGenericAllocationHandle handle{};
  create(handle, 1);
  int fd = -1;
  EXPECT_OK(cuMemExportToShareableHandle(&fd, handle, kByFd, 0));
  const CUdeviceptr own = map(handle);
  EXPECT_EQ(import(handle, address_of(&fd)), CUDA_ERROR_INVALID_VALUE);
  EXPECT_OK(import(handle, fd));
  close(fd);
  const CUdeviceptr imported = map(handle);
  EXPECT_NE(own, imported);
  EXPECT_EQ(kernels::reach(reinterpret_cast<void*>(own)),
            kernels::reach(reinterpret_cast<void*>(imported)));
  EXPECT_EQ(counts().device_bytes - before.device_bytes, kGranularity);
  EXPECT_EQ(counts().allocations - before.allocations, 2);
  grant(own);
  grant(imported);
  cuStreamWriteValue32(first, own, 42, 0);
  unmap(own);
  EXPECT_EQ(counts().device_bytes, before.device_bytes);

  std::uint32_t pageable = 0;
  EXPECT_OK(read(word + 1, imported));
  EXPECT_OK(read(&pageable, imported));
  EXPECT_EQ(word[1], 42U);
  EXPECT_EQ(pageable, 42U);
  EXPECT_EQ(counts().copied_bytes - before.copied_bytes, 8);
  unmap(imported);
}

TEST_F(MemoryRules, LaunchesCallsAndPinnedBytesAreCounted) {
  const Counts before = counts();
  void* pinned = nullptr;
  cudaHostAlloc(&pinned, 100, 0);
  on_another_thread([&] { add(first); });
  EXPECT_EQ(counts().pinned_bytes - before.pinned_bytes, 100);
  cudaFreeHost(pinned);
  EXPECT_EQ(counts().pinned_bytes, before.pinned_bytes);
  EXPECT_EQ(counts().launches - before.launches, 1);
  EXPECT_EQ(counts().calls - before.calls, 2);
}

}  // namespace
}  // namespace collectives::stand_in
