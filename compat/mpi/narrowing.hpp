// Large counts, for an MPI that has no functions for them. A program that looks for those at run
// time, as mpi4py does, finds the layer's and so calls them.
#pragma once

#include <utility>
#include <vector>

#include "data.hpp"
#include "errors.hpp"

namespace collectives::mpi_layer {

/// Turns the arguments of one call into those of its plain form.
class Narrowing {
 public:
  /// `entries` is the length of each array. With 0, they are not read.
  explicit Narrowing(int entries) : entries_(entries) {}

  int operator()(Count number) const {
    if (std::in_range<int>(number)) return static_cast<int>(number);
    throw Error(ErrorCode::unsupported,
                std::to_string(number) + " does not fit an int, and this MPI has no large counts.");
  }

  const int* operator()(const Count* numbers) {
    if (numbers == nullptr) return nullptr;
    std::vector<int>& narrow = arrays_.emplace_back(entries_);
    for (int rank = 0; rank < entries_; ++rank) narrow[rank] = std::as_const(*this)(numbers[rank]);
    return narrow.data();
  }

  template <typename Other>
    requires(!std::is_same_v<Other, Count>)
  Other operator()(Other argument) const {
    return argument;
  }

 private:
  int entries_;
  std::vector<std::vector<int>> arrays_;
};

/// How many ranks this one exchanges blocks with. With `root`, only the root has arrays.
inline int entries_of_arrays(MPI_Comm comm, bool is_about_own_group, std::optional<int> root) {
  if (comm == MPI_COMM_NULL) return 0;
  int is_inter = 0;
  int rank = 0;
  int size = 0;
  check("MPI_Comm_test_inter", PMPI_Comm_test_inter(comm, &is_inter));
  check("MPI_Comm_rank", PMPI_Comm_rank(comm, &rank));
  if (root && *root != (is_inter != 0 ? MPI_ROOT : rank)) return 0;
  check("MPI_Comm_size", is_inter != 0 && !is_about_own_group ? PMPI_Comm_remote_size(comm, &size)
                                                              : PMPI_Comm_size(comm, &size));
  return size;
}

}  // namespace collectives::mpi_layer
