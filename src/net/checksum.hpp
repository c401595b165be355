#pragma once

#include <cstdint>
#include <span>

namespace collectives::net {

/// XXH3, of 64 bits.
std::uint64_t checksum_of(std::span<const std::byte> bytes);

/// The same value, for processors that have AVX2.
std::uint64_t checksum_by_avx2(const void* bytes, std::size_t size);

}  // namespace collectives::net
