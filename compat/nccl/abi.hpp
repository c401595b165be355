// NCCL's types as they cross its C interface. The tests call the layer through NCCL's own header.
#pragma once

#include <array>
#include <climits>
#include <cstddef>

/// Before each function that the layer exports.
#define NCCL_ENTRY extern "C" [[gnu::visibility("default")]]

namespace collectives::nccl {

/// The release whose interface the layer has. Clients choose their calls by it.
inline constexpr int kNcclVersion = 22809;

/// ncclResult_t.
enum class Result : int {
  success,
  cuda_error,
  system_error,
  internal_error,
  invalid_argument,
  invalid_usage,
  remote_error,
  in_progress,
};

/// ncclComm_t. It is a number, which is never used twice, and points to nothing.
using Handle = struct NoObject*;

struct UniqueId {
  std::array<char, 128> bytes;
};

/// The start of ncclConfig_t, which each release has lengthened.
struct RawConfig {
  static constexpr unsigned kMagic = 0xcafebeef;
  static constexpr int kUnset = INT_MIN;

  std::size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
  std::array<int, 3> kernel_hints;
  const char* network;
  std::array<int, 2> other_hints;
  const char* name;
};

/// ncclTeam_t: ranks that lie `stride` apart.
struct Team {
  int size;
  int rank;
  int stride;
};

}  // namespace collectives::nccl
