// The little that is needed of the ABI of libpmix.so.2, so that a build needs no PMIx.
// tests/bootstrap/pmix_abi_check.cpp holds all of it against pmix.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace collectives::bootstrap {

struct PmixProcess {
  std::array<char, 256> job{};
  std::uint32_t rank = 0;
};

struct PmixValue {
  std::uint16_t type = 0;
  char* text = nullptr;
  std::array<void*, 2> rest_of_union{};
};

struct PmixInfo {
  std::array<char, 512> key{};
  std::uint32_t flags = 0;
  PmixValue value{};
};

struct PmixPublished {
  PmixProcess by{};
  std::array<char, 512> key{};
  PmixValue value{};
};

inline constexpr std::uint16_t kPmixString = 3;
inline constexpr std::uint16_t kPmixUint32 = 14;
inline constexpr std::uint32_t kPmixWholeJob = UINT32_MAX - 1;
inline constexpr int kPmixNotFound = -46;

using PmixInit = int(PmixProcess* self, PmixInfo* options, std::size_t count);
using PmixFinalize = int(const PmixInfo* options, std::size_t count);
using PmixGet = int(const PmixProcess* of, const char* key, const PmixInfo* options,
                    std::size_t count, PmixValue** found);
using PmixPublish = int(const PmixInfo* entries, std::size_t count);
using PmixAbort = int(int status, const char* message, PmixProcess* processes, std::size_t count);
using PmixLookup = int(PmixPublished* entries, std::size_t entry_count, const PmixInfo* options,
                       std::size_t option_count);

}  // namespace collectives::bootstrap
