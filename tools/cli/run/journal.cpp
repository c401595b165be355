#include "journal.hpp"

#include <bit>

#include "net/key.hpp"

namespace collectives::cli {

Journal::Journal(bool is_shared)
    : self_(std::bit_cast<std::array<LauncherId, 4>>(net::random_digest()).front() | 1),
      is_shared_(is_shared) {}

void Journal::write(Entry::What what, Instant time) {
  const Entry entry{std::chrono::nanoseconds(time.time_since_epoch()).count(), std::move(what)};
  if (is_shared_) entries_[self_].push_back(entry);
  ++size_;
  reader_(entry);
}

ArrivalId Journal::write_arrival(std::string kind, std::optional<int> fault, Instant time) {
  const ArrivalId id = self_ + size_;
  write(entry::Arrived{id, std::move(kind), fault}, time);
  return id;
}

void Journal::copy(const Excerpt& excerpt) {
  std::vector<Entry>& held = entries_[excerpt.author];
  for (std::uint64_t number = excerpt.first; const Entry& entry : excerpt.entries) {
    if (number++ != held.size()) continue;
    held.push_back(entry);
    ++size_;
    reader_(entry);
  }
}

}  // namespace collectives::cli
