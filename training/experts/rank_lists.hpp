#pragma once

#include <numeric>
#include <span>
#include <vector>

namespace collectives::experts {

/// A list for each rank. They lie one after the other, as the blocks of a collective do.
template <typename T>
class RankLists {
 public:
  RankLists() = default;

  /// Of equal lengths.
  RankLists(int ranks, std::size_t length) : starts_(ranks + 1), all_(ranks * length) {
    for (int rank = 0; rank <= ranks; ++rank) starts_[rank] = rank * length;
  }

  explicit RankLists(std::span<const std::size_t> lengths) : starts_(lengths.size() + 1) {
    std::inclusive_scan(lengths.begin(), lengths.end(), starts_.begin() + 1);
    all_.resize(starts_.back());
  }

  [[nodiscard]] int ranks() const { return static_cast<int>(starts_.size()) - 1; }
  [[nodiscard]] std::span<T> all() { return all_; }
  [[nodiscard]] std::span<const T> all() const { return all_; }

  std::span<T> operator[](int rank) { return all().subspan(starts_[rank], length_of(rank)); }
  std::span<const T> operator[](int rank) const {
    return all().subspan(starts_[rank], length_of(rank));
  }

  [[nodiscard]] std::vector<std::size_t> lengths() const {
    std::vector<std::size_t> lengths(ranks());
    for (int rank = 0; rank < ranks(); ++rank) lengths[rank] = length_of(rank);
    return lengths;
  }

 private:
  [[nodiscard]] std::size_t length_of(int rank) const { return starts_[rank + 1] - starts_[rank]; }

  std::vector<std::size_t> starts_;
  std::vector<T> all_;
};

}  // namespace collectives::experts
