#include "bootstrap/member_info.hpp"

#include <unistd.h>

#include <map>

#include "base/host.hpp"
#include "base/text.hpp"

namespace collectives::bootstrap {

control::MemberInfo own_info(int rank, int size, std::vector<control::Offer> offers) {
  std::vector<std::uint8_t> mask;
  for (const int cpu : allowed_cpus()) {
    mask.resize(cpu / 8 + 1);
    mask.back() |= static_cast<std::uint8_t>(1 << cpu % 8);
  }
  return {.id = rank,
          .size = size,
          .host = host_name(),
          .pid = getpid(),
          .kernel = kernel_id(),
          .cpu_mask = std::move(mask),
          .cpu_quotas = cpu_quotas(),
          .offers = std::move(offers)};
}

std::optional<Error> find_conflict(std::span<const control::MemberInfo* const> infos) {
  std::map<int, const control::MemberInfo*> by_rank;
  for (const control::MemberInfo* info : infos) {
    const control::MemberInfo& first = *infos.front();
    if (info->size != first.size) {
      return Error(
          ErrorCode::bootstrap,
          format_text("rank {} ({}) says that the job has {} ranks, and rank {} ({}) that it "
                      "has {}. Every rank must be given the same size.",
                      first.id, first.process(), first.size, info->id, info->process(), info->size),
          {first.id, info->id});
    }
    if (const auto [entry, is_new] = by_rank.emplace(info->id, info); !is_new) {
      return Error(
          ErrorCode::bootstrap,
          format_text("two processes claim rank {}: ({}) and ({}). Each needs a rank of its "
                      "own, and each job a rendezvous of its own.",
                      info->id, entry->second->process(), info->process()),
          {info->id});
    }
  }
  return {};
}

}  // namespace collectives::bootstrap
