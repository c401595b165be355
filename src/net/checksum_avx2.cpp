// Compiled with -mavx2, by which xxHash chooses its loop.
#include <xxhash.h>

#include "net/checksum.hpp"

namespace collectives::net {

std::uint64_t checksum_by_avx2(const void* bytes, std::size_t size) {
  return XXH3_64bits(bytes, size);
}

}  // namespace collectives::net
