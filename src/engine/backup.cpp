#include "engine/backup.hpp"

#include <new>
#include <tuple>

namespace collectives::engine {
namespace {

// Also where that is the sum of a batch's collectives, of which each alone would fit in the cache.
constexpr std::size_t kStreamedBackupBytes = std::size_t{4} << 20;

}  // namespace

void Backup::expect(std::size_t bytes, Stores stores) {
  const std::size_t needed = used_ + bytes;
  stores_ = needed >= kStreamedBackupBytes ? Stores::streaming : stores;
  if (needed <= capacity_) return;
  // realloc() moves large blocks without a copy, and touches no new page.
  void* grown = std::realloc(memory_.get(), needed);
  if (grown == nullptr) throw std::bad_alloc();
  std::ignore = memory_.release();
  memory_.reset(static_cast<std::byte*>(grown));
  capacity_ = needed;
}

void Backup::save(std::byte* data, std::size_t bytes) {
  if (bytes == 0) return;
  copy_bytes(memory_.get() + used_, data, bytes, stores_);
  used_ += bytes;
  entries_.push_back({data, bytes});
}

void Backup::restore() {
  for (; !entries_.empty(); entries_.pop_back()) {
    const auto [data, bytes] = entries_.back();
    used_ -= bytes;
    copy_bytes(data, memory_.get() + used_, bytes);
  }
}

}  // namespace collectives::engine
