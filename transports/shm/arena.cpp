#include "shm/arena.hpp"

#include <collectives/standard_streams.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace collectives::shm {
namespace {

std::size_t page_bytes() { return static_cast<std::size_t>(getpagesize()); }

std::size_t whole_pages(std::size_t bytes) {
  return (bytes + page_bytes() - 1) & ~(page_bytes() - 1);
}

std::uintptr_t number_of(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address);
}

}  // namespace

Arena::Arena()
    : file_(open_descriptor([] { return memfd_create("collectives", MFD_CLOEXEC); })),
      owner_(getpid()) {
  if (!file_) throw system_error("create shared memory with memfd_create", errno);
}

std::size_t Arena::find_gap(std::size_t bytes) const {
  std::size_t start = 0;
  for (const auto& [offset, taken] : taken_) {
    if (offset >= start + bytes) break;
    start = std::max(start, offset + taken);
  }
  return start;
}

Mapping Arena::allocate(std::size_t bytes) {
  std::unique_lock lock(mutex_);
  const Extent extent{find_gap(whole_pages(bytes)), whole_pages(bytes)};
  check_file_limit(extent.offset + extent.bytes);
  const auto offset = static_cast<off_t>(extent.offset);
  void* start =
      mmap(nullptr, extent.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), offset);
  if (start == MAP_FAILED) throw system_error("map shared memory", errno);
  auto* const data = static_cast<std::byte*>(start);
  const auto pages = taken_.emplace(extent.offset, extent.bytes);
  by_address_[data] = {extent.offset, bytes};
  is_used_.store(true, std::memory_order_relaxed);
  lock.unlock();
  Mapping memory(data,
                 [self = shared_from_this(), pages](std::byte* own) { self->free(own, pages); });

  // Taken now, since a page that cannot be had when it is touched is a SIGBUS. A signal undoes the
  // call that it interrupts, so each is short.
  constexpr std::size_t kStepBytes = std::size_t{256} << 10;
  for (std::size_t done = 0; done < extent.bytes; done += kStepBytes) {
    const auto step = static_cast<off_t>(std::min(kStepBytes, extent.bytes - done));
    if (TEMP_FAILURE_RETRY(fallocate(file_.get(), 0, offset + static_cast<off_t>(done), step)) != 0)
      throw system_error("reserve shared memory", errno);
  }
  return memory;
}

void Arena::free(std::byte* data, Taken::iterator pages) {
  // A forked child shares the file, whose pages are still its parent's.
  if (getpid() != owner_) return;
  const Extent extent{pages->first, pages->second};
  TEMP_FAILURE_RETRY(fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                               static_cast<off_t>(extent.offset),
                               static_cast<off_t>(extent.bytes)));
  const std::lock_guard lock(mutex_);
  by_address_.erase(data);
  taken_.erase(pages);
  munmap(data, extent.bytes);
}

/// From `data` on, if that range is within one allocation, and none of it is withdrawn.
std::optional<Arena::Extent> Arena::rest_of_allocation(const std::byte* data,
                                                       std::size_t bytes) const {
  if (!is_used_.load(std::memory_order_relaxed)) return {};
  const std::lock_guard lock(mutex_);
  const auto after = by_address_.upper_bound(data);
  if (after == by_address_.begin()) return {};
  const auto& [start, extent] = *std::prev(after);
  const std::size_t within = number_of(data) - number_of(start);
  if (within + bytes > extent.bytes) return {};
  const std::size_t offset = extent.offset + within;
  for (const Extent& gone : withdrawn_) {
    if (gone.offset < offset + bytes && offset < gone.offset + gone.bytes) return {};
  }
  return Extent{offset, extent.bytes - within};
}

std::optional<std::size_t> Arena::offset_of(const std::byte* data, std::size_t bytes) const {
  const std::optional<Extent> rest = rest_of_allocation(data, bytes);
  return rest ? std::optional(rest->offset) : std::nullopt;
}

std::optional<std::size_t> Arena::offset_for_writer(const std::byte* data, std::size_t bytes,
                                                    std::span<const std::byte> output) const {
  const std::optional<Extent> rest = rest_of_allocation(data, bytes);
  if (!rest) return {};
  const std::uintptr_t first = number_of(data) & ~(page_bytes() - 1);
  const std::uintptr_t end =
      std::min(whole_pages(number_of(data) + bytes), number_of(data) + rest->bytes);
  const std::uintptr_t start = number_of(output.data());
  return start <= first && end <= start + output.size() ? std::optional(rest->offset)
                                                        : std::nullopt;
}

void Arena::withdraw(std::byte* data, std::size_t offset, std::size_t bytes) noexcept {
  const std::size_t before = offset % page_bytes();
  const Extent pages{offset - before, whole_pages(before + bytes)};
  void* const start = mmap(data - before, pages.bytes, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  if (start == MAP_FAILED || TEMP_FAILURE_RETRY(pread(file_.get(), start, pages.bytes,
                                                      static_cast<off_t>(pages.offset))) !=
                                 static_cast<ssize_t>(pages.bytes)) {
    std::perror("collectives: cannot take an allocated buffer back from a peer");
    std::abort();
  }
  const std::lock_guard lock(mutex_);
  taken_.emplace(pages.offset, pages.bytes);
  withdrawn_.push_back(pages);
}

// A mapping may reach past the end of its file, and grows without the descriptor.
ArenaView::ArenaView(const Descriptor& file)
    : bytes_(whole_pages(1)),
      start_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)) {
  if (start_ == MAP_FAILED) throw system_error("map a peer's shared memory", errno);
}

ArenaView::~ArenaView() { munmap(start_, bytes_); }

void ArenaView::grow_to(std::size_t bytes) {
  const std::size_t grown = whole_pages(bytes + bytes / 4);
  void* start = mremap(start_, bytes_, grown, MREMAP_MAYMOVE);
  if (start == MAP_FAILED) throw system_error("map a peer's allocation", errno);
  start_ = start;
  bytes_ = grown;
}

}  // namespace collectives::shm
