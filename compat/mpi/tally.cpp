#include "tally.hpp"

#include <cstdio>
#include <vector>

namespace collectives::mpi_layer {

void Tally::print(MPI_Comm world) const {
  int rank = 0;
  int size = 0;
  PMPI_Comm_rank(world, &rank);
  PMPI_Comm_size(world, &size);
  const std::vector<std::uint64_t> own(calls_.begin(), calls_.end());
  std::vector<std::uint64_t> sums(own.size());
  PMPI_Reduce(own.data(), sums.data(), static_cast<int>(own.size()), MPI_UINT64_T, MPI_SUM, 0,
              world);
  if (rank != 0) return;

  std::string text = "collectives[0]: MPI's collectives, summed over " + std::to_string(size) +
                     (size == 1 ? " rank:\n" : " ranks:\n");
  for (std::size_t index = 0; index < sums.size(); ++index) {
    if (sums[index] == 0) continue;
    const auto verdict = static_cast<Verdict>(index % kVerdicts);
    text.append("collectives[0]:   MPI_").append(kFunctions[index / kVerdicts]);
    text.append(": ").append(std::to_string(sums[index]));
    text.append(verdict == Verdict::taken ? " taken" : " passed on, since ");
    text.append(reason_for(verdict)).append("\n");
  }
  std::fputs(text.c_str(), stderr);
}

}  // namespace collectives::mpi_layer
