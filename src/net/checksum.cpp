#include "net/checksum.hpp"

#include <xxhash.h>

namespace collectives::net {

std::uint64_t checksum_of(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return checksum_by_avx2(bytes.data(), bytes.size());
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace collectives::net
