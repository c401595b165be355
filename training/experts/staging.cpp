#include "experts/staging.hpp"

#include <collectives/error.hpp>

#include <algorithm>
#include <bit>

namespace collectives::experts {

std::span<std::byte> Staging::get(int area, std::size_t bytes) {
  if (bytes > std::max(shared_[area].size(), unshared_[area].size())) {
    try {
      shared_[area] = comm_.allocate<std::byte>(std::bit_ceil(bytes));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      unshared_[area].resize(std::bit_ceil(bytes));
    }
  }
  return {bytes <= shared_[area].size() ? shared_[area].data() : unshared_[area].data(), bytes};
}

}  // namespace collectives::experts
