// One random call of the property test.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace collectives::testing {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  int below(std::size_t limit) { return static_cast<int>(engine_() % limit); }
  bool one_in(int cases) { return below(cases) == 0; }
  std::uint64_t seed() { return engine_(); }

 private:
  std::mt19937_64 engine_;
};

struct Trial {
  MPI_Comm comm;
  int rank;
  int size;
  Dice& shared;  ///< Every rank of `comm` throws it alike.
  Dice& own;
  std::string& call;  ///< Names the call, for a failure.

  /// Often a few, sometimes none, and sometimes more than a chunk of the library's.
  [[nodiscard]] int some_count() const {
    return shared.below(shared.one_in(24) ? 20'000 : shared.one_in(3) ? 300 : 6);
  }
};

/// The bits of the element `index` that rank `from` has for rank `to`.
inline std::uint64_t bits_of(int from, int to, int index) {
  std::uint64_t bits = (std::uint64_t{1} + index + (from << 20) + (to << 25)) * 0x9e3779b97f4a7c15;
  bits ^= bits >> 29;
  return bits * 0xbf58476d1ce4e5b9 >> 7 | bits << 57;
}

/// A count or a displacement for each rank, which converts to the array of either form.
struct PerRank {
  std::vector<int> narrow;
  mutable std::vector<std::int64_t> wide{};

  operator const int*() const { return narrow.data(); }
  operator const std::int64_t*() const {
    wide.assign(narrow.begin(), narrow.end());
    return wide.data();
  }
};

/// The large-count function of that name, found as mpi4py finds it. Null if there is none.
void* large_form_of(const std::string& name);

template <typename T>
auto widened(const T& argument) {
  if constexpr (std::is_same_v<T, PerRank>) {
    return static_cast<const std::int64_t*>(argument);
  } else if constexpr (std::is_same_v<T, int>) {
    return std::int64_t{argument};  // A handle or a root fills a register either way.
  } else {
    return argument;
  }
}

/// Calls `plain` or its large-count form, as this rank likes.
template <typename... Arguments>
void call(const Trial& trial, const char* name, auto plain, const Arguments&... arguments) {
  trial.call = name;
  void* const large = trial.own.one_in(2) ? large_form_of(name) : nullptr;
  using Large = int (*)(decltype(widened(arguments))..., MPI_Comm);
  const int code = large != nullptr
                       ? reinterpret_cast<Large>(large)(widened(arguments)..., trial.comm)
                       : plain(arguments..., trial.comm);
  if (code != MPI_SUCCESS) throw std::runtime_error("it returned " + std::to_string(code));
}

// Each makes one call, and throws if a byte of a buffer is wrong afterwards.
void try_movement(const Trial& trial);
void try_reduction(const Trial& trial);

}  // namespace collectives::testing
