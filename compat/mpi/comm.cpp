#include "comm.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "errors.hpp"
#include "job.hpp"

namespace collectives::mpi_layer {
namespace {

/// MPI_UNDEFINED for a rank of another world.
std::vector<MemberId> world_ranks_of(MPI_Comm comm, int size) {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group world = MPI_GROUP_NULL;
  check("MPI_Comm_group", PMPI_Comm_group(comm, &group));
  check("MPI_Comm_group", PMPI_Comm_group(MPI_COMM_WORLD, &world));
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::vector<MemberId> members(size);
  const int code = PMPI_Group_translate_ranks(group, size, ranks.data(), world, members.data());
  PMPI_Group_free(&group);
  PMPI_Group_free(&world);
  check("MPI_Group_translate_ranks", code);
  return members;
}

}  // namespace

Comm::Comm(Job& job, MPI_Comm handle)
    : job_(job), handle_(handle), takes_all_(job.takes_all()), verdict_(job.verdict()) {
  int is_inter = 0;
  check("MPI_Comm_test_inter", PMPI_Comm_test_inter(handle, &is_inter));
  check("MPI_Comm_rank", PMPI_Comm_rank(handle, &rank_));
  check("MPI_Comm_size", PMPI_Comm_size(handle, &size_));
  if (is_inter != 0) {
    verdict_ = Verdict::intercommunicator;
  } else if (size_ == 1) {
    verdict_ = Verdict::one_rank;
  } else if (verdict_ == Verdict::one_rank) {
    verdict_ = Verdict::several_worlds;  // This one has a single rank.
  }
}

Comm::~Comm() {
  if (group_ != nullptr) job_.retire(*group_);
}

Verdict Comm::admit(const Shape& shape) {
  const Verdict verdict = judge(shape, size_, takes_all_);
  if (verdict != Verdict::taken || group_ != nullptr) [[likely]] {
    return verdict;
  }
  weight_ += weight_of(shape);
  return takes_all_ || weight_ >= kWeightOfBusy ? attach() : Verdict::not_busy;
}

Verdict Comm::attach() {
  const std::vector<MemberId> members = world_ranks_of(handle_, size_);
  if (std::ranges::count(members, MPI_UNDEFINED) != 0) return verdict_ = Verdict::several_worlds;
  if (!takes_all_ && job_.has_rdma_between(members)) return verdict_ = Verdict::rdma;

  // Threads may attach communicators with the same members in any order, so rank 0 names each.
  std::array<int, 2> agreed{rank_ == 0 ? job_.next_serial() : 0, job_.has_room() ? 0 : 1};
  check("MPI_Allreduce", PMPI_Allreduce(MPI_IN_PLACE, agreed.data(), 2, MPI_INT, MPI_MAX, handle_));
  const auto [serial, is_full] = agreed;
  weight_ = 0;
  if (is_full != 0) return Verdict::too_many;
  group_ = &job_.open_group(
      members, handle_ == MPI_COMM_WORLD
                   ? "MPI_COMM_WORLD"
                   : "MPI_Comm " + std::to_string(members.front()) + "." + std::to_string(serial));
  return Verdict::taken;
}

}  // namespace collectives::mpi_layer
