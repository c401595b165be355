#include <collectives/transport.hpp>

#include <cstring>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace collectives {

#if defined(__x86_64__)
namespace {

// Below this, memcpy itself uses vector moves.
constexpr std::size_t kOwnLoopBytes = 2048;

template <Stores kStores>
[[gnu::target("avx2")]] void copy_by_vectors(std::byte* to, const std::byte* from,
                                             std::size_t bytes) {
  constexpr std::size_t kLine = 64;
  // Stores that straddle cache lines cost more than such loads, so align the destination.
  std::size_t done = -reinterpret_cast<std::uintptr_t>(to) % kLine;
  std::memcpy(to, from, done);
  for (; done + kLine <= bytes; done += kLine) {
    const auto* source = reinterpret_cast<const __m256i*>(from + done);
    auto* target = reinterpret_cast<__m256i*>(to + done);
    const __m256i low = _mm256_loadu_si256(source);
    const __m256i high = _mm256_loadu_si256(source + 1);
    if constexpr (kStores == Stores::streaming) {
      _mm256_stream_si256(target, low);
      _mm256_stream_si256(target + 1, high);
    } else {
      _mm256_store_si256(target, low);
      _mm256_store_si256(target + 1, high);
    }
  }
  std::memcpy(to + done, from + done, bytes - done);
  // A later release store does not order streaming stores by itself.
  if constexpr (kStores == Stores::streaming) _mm_sfence();
}

/// A later store is ordered after all of these.
void copy_by_string_move(std::byte* to, const std::byte* from, std::size_t bytes) {
#if defined(COLLECTIVES_SANITIZED)
  std::memcpy(to, from, bytes);  // A sanitizer does not see into assembly.
#else
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
#endif
}

bool is_zen5_or_later() {
  constexpr unsigned kZen5Family = 0x1a;
  unsigned version = 0;
  unsigned unused = 0;
  __get_cpuid(1, &version, &unused, &unused, &unused);
  const unsigned family = (version >> 8 & 0xf) + (version >> 20 & 0xff);
  return __builtin_cpu_is("amd") && family >= kZen5Family;
}

}  // namespace
#endif

void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes,
                [[maybe_unused]] Stores stores) noexcept {
#if defined(__x86_64__)
  if (bytes >= kOwnLoopBytes && __builtin_cpu_supports("avx2")) {
    if (stores == Stores::streaming) return copy_by_vectors<Stores::streaming>(to, from, bytes);
    // On Intel's processors and from Zen 5, a string move writes whole lines without fetching them
    // first. Only on Intel's does every memcpy choose one.
    static const bool is_recent_amd = is_zen5_or_later();
    if (is_recent_amd) return copy_by_string_move(to, from, bytes);
    if (!__builtin_cpu_is("intel")) return copy_by_vectors<Stores::cached>(to, from, bytes);
  }
#endif
  if (bytes != 0) std::memcpy(to, from, bytes);
}

}  // namespace collectives
