#include "control/state/roster.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "base/text.hpp"
#include "base/wire.hpp"

namespace collectives::control {
namespace {

using CpuMask = std::vector<std::uint8_t>;

double ranks_per_cpu(int ranks, const CpuMask& mask) {
  int cpus = 0;
  for (const std::uint8_t bits : mask) cpus += std::popcount(bits);
  return static_cast<double>(ranks) / std::max(cpus, 1);
}

/// A launcher may bind each rank to a core of its own, or several to one, or none to any. So look
/// both at the ranks that have the same mask and at the host as a whole. A quota is shared by
/// the ranks in its cgroup.
std::vector<double> find_crowding(const std::vector<MemberInfo>& infos) {
  struct Host {
    int ranks = 0;
    CpuMask all_cpus;
    std::map<std::string, int> ranks_by_mask;
    std::map<std::uint64_t, int> ranks_by_cgroup;
  };
  std::map<std::string, Host> hosts;
  for (const MemberInfo& info : infos) {
    Host& host = hosts[info.kernel];
    ++host.ranks;
    ++host.ranks_by_mask[wire::encode(info.cpu_mask)];
    for (const CpuQuota& quota : info.cpu_quotas) ++host.ranks_by_cgroup[quota.cgroup];
    host.all_cpus.resize(std::max(host.all_cpus.size(), info.cpu_mask.size()));
    for (std::size_t i = 0; i < info.cpu_mask.size(); ++i) host.all_cpus[i] |= info.cpu_mask[i];
  }
  std::vector<double> crowding;
  for (const MemberInfo& info : infos) {
    Host& host = hosts[info.kernel];
    double most =
        std::max({1.0, ranks_per_cpu(host.ranks, host.all_cpus),
                  ranks_per_cpu(host.ranks_by_mask[wire::encode(info.cpu_mask)], info.cpu_mask)});
    for (const CpuQuota& quota : info.cpu_quotas) {
      most = std::max(most, host.ranks_by_cgroup[quota.cgroup] / std::max(quota.cores(), 0.001));
    }
    crowding.push_back(most);
  }
  return crowding;
}

std::vector<int> find_kinds(const std::vector<MemberInfo>& infos) {
  std::map<std::string, int> known;
  std::vector<int> kinds;
  for (const MemberInfo& info : infos) {
    std::vector<Offer> offers = info.offers;
    for (Offer& offer : offers) offer.address.clear();
    kinds.push_back(known.try_emplace(wire::encode(offers), known.size()).first->second);
  }
  return kinds;
}

std::string_view host_label_of(const MemberInfo& info) {
  const std::string divided = info.contact.domain + "/";
  const auto confined = std::ranges::find_if(
      info.offers, [&](const Offer& offer) { return offer.domain.starts_with(divided); });
  return confined != info.offers.end() ? confined->domain : info.contact.domain;
}

bool are_neighbours(const MemberInfo& one, const MemberInfo& other) {
  return host_label_of(one) == host_label_of(other);
}

std::vector<int> find_hosts(const std::vector<MemberInfo>& infos) {
  std::map<std::string_view, int> known;
  std::vector<int> hosts;
  hosts.reserve(infos.size());
  for (const MemberInfo& info : infos) {
    hosts.push_back(known.try_emplace(host_label_of(info), known.size()).first->second);
  }
  return hosts;
}

std::string list_offers(const MemberInfo& info) {
  std::string names;
  for (const Offer& offer : info.offers) names += (names.empty() ? "" : ",") + offer.name;
  return format_text("rank {} ({}) has {}", info.id, info.process(), names);
}

std::string name_tuning(const MemberInfo& info) {
  const std::string tuning =
      info.tuning == 0 ? "none"
                       : format_text("\"{}\" (fingerprint {:016x})", info.tuning_file, info.tuning);
  return format_text("rank {} ({}) has {}", info.id, info.process(), tuning);
}

const Offer& slowest_of(const std::vector<const Offer*>& offers) {
  return *std::ranges::max(offers, {}, [](const Offer* offer) { return offer->traits.latency_ns; });
}

}  // namespace

std::string MemberInfo::process() const { return format_text("{}, pid {}", host, pid); }

Roster::Roster(std::vector<MemberInfo> infos, MemberId next_id,
               std::shared_ptr<const Tuning> tuning, std::shared_ptr<const Roster> founders)
    : infos_(std::move(infos)),
      next_id_(next_id),
      tuning_(std::move(tuning)),
      founders_(std::move(founders)),
      kinds_(find_kinds(infos_)),
      hosts_(find_hosts(infos_)),
      ranks_per_core_(find_crowding(infos_)) {
  members_.reserve(infos_.size());
  for (const MemberInfo& info : infos_) members_.push_back(info.id);
}

Roster Roster::of_founders(std::vector<MemberInfo> infos, std::shared_ptr<const Tuning> tuning) {
  std::map<std::pair<std::string, std::string>, int> slots_taken;
  for (MemberInfo& info : infos) info.local_rank = slots_taken[{info.kernel, info.host}]++;
  const auto size = static_cast<MemberId>(infos.size());
  // Ranks serve as indices, so no founder is taken at its word.
  for (int rank = 0; rank < size; ++rank) {
    if (infos[rank].rank) infos[rank].rank = rank;
  }
  const bool replaces = !infos.empty() && infos.front().rank;
  auto founders = replaces ? std::make_shared<const Roster>(infos, size, tuning) : nullptr;
  return {std::move(infos), size, std::move(tuning), std::move(founders)};
}

Roster Roster::without(const std::set<MemberId>& members) const {
  std::vector<MemberInfo> infos = infos_;
  std::erase_if(infos, [&](const MemberInfo& info) { return members.contains(info.id); });
  return {std::move(infos), next_id_, tuning_, founders_};
}

Roster Roster::with_learners(std::vector<MemberInfo> newcomers) const {
  std::map<std::pair<std::string, std::string>, std::set<int>> slots_taken;
  std::set<int> replaced;  // One that has left its rank may be in the job for a little longer.
  for (const MemberInfo& newcomer : newcomers) replaced.insert(newcomer.rank.value_or(-1));
  for (const MemberInfo& info : infos_) {
    if (info.rank && replaced.contains(*info.rank)) continue;
    slots_taken[{info.kernel, info.host}].insert(info.local_rank);
  }

  std::vector<MemberInfo> infos = infos_;
  MemberId next_id = next_id_;
  for (MemberInfo& newcomer : newcomers) {
    std::set<int>& taken = slots_taken[{newcomer.kernel, newcomer.host}];
    newcomer.id = next_id++;
    const int founders_slot = founders_ ? (*founders_)[*newcomer.rank].local_rank : 0;
    const bool is_home = founders_ && are_neighbours(newcomer, (*founders_)[*newcomer.rank]);
    newcomer.local_rank = is_home && !taken.contains(founders_slot) ? founders_slot : 0;
    while (!taken.insert(newcomer.local_rank).second) ++newcomer.local_rank;
    infos.push_back(std::move(newcomer));
  }
  Roster roster(std::move(infos), next_id, tuning_, founders_);
  roster.first_learner_ = first_learner_;
  return roster;
}

std::vector<MemberId> Roster::by_rank(std::span<const MemberId> members) const {
  std::vector<MemberId> holders(founders_->size(), kVacant);
  for (const MemberId member : members) holders[*(*this)[member].rank] = member;
  return holders;
}

std::vector<MemberInfo> Roster::fill_vacancies(std::span<const MemberId> members,
                                               std::vector<MemberInfo> newcomers) const {
  const std::vector<MemberId> holders = by_rank(members);
  std::vector<int> vacant;
  for (int rank = 0; rank < std::ssize(holders); ++rank) {
    if (holders[rank] == kVacant) vacant.push_back(rank);
  }
  std::vector<MemberInfo> chosen;
  for (const bool only_home : {true, false}) {
    std::erase_if(vacant, [&](int rank) {
      const auto found = std::ranges::find_if(newcomers, [&](const MemberInfo& newcomer) {
        return !only_home || are_neighbours(newcomer, (*founders_)[rank]);
      });
      if (found == newcomers.end()) return false;
      chosen.emplace_back(std::move(*found)).rank = rank;
      newcomers.erase(found);
      return true;
    });
  }
  return chosen;
}

std::optional<Error> Roster::find_gap() const {
  for (const MemberInfo& info : infos_) {
    if (info.rank.has_value() == infos_.front().rank.has_value()) continue;
    const auto [with, without] =
        info.rank ? std::pair(&info, &infos_.front()) : std::pair(&infos_.front(), &info);
    return Error(ErrorCode::bootstrap,
                 format_text("rank {} ({}) has on_failure = replace, and rank {} ({}) has not. All "
                             "must have that policy, or none.",
                             with->id, with->process(), without->id, without->process()),
                 {infos_.front().id, info.id});
  }
  for (const MemberInfo& info : infos_) {
    if (info.tuning == infos_.front().tuning) continue;
    return Error(
        ErrorCode::bootstrap,
        format_text("the ranks differ in their tuning: {}, and {}. COLLECTIVES_TUNING must "
                    "name files with the same contents on all of them, or be unset on all.",
                    name_tuning(infos_.front()), name_tuning(info)),
        {infos_.front().id, info.id});
  }
  const std::vector<MemberId> sample = representatives(members_);
  for (const MemberId from : sample) {
    for (const MemberId to : sample) {
      if (from >= to || find_offer(from, to) != nullptr) continue;
      return Error(
          ErrorCode::bootstrap,
          format_text("no transport joins two of the ranks: {}, and {}. shm works only within "
                      "one host and network namespace; add tcp to COLLECTIVES_TRANSPORT.",
                      list_offers((*this)[from]), list_offers((*this)[to])),
          {from, to});
    }
  }
  return {};
}

const Offer* Roster::find_offer(MemberId from, MemberId to) const {
  for (const Offer& preferred : (*this)[std::min(from, to)].offers) {
    for (const Offer& other : (*this)[std::max(from, to)].offers) {
      if (preferred.name == other.name && preferred.domain == other.domain) {
        return to < from ? &preferred : &other;
      }
    }
  }
  return nullptr;
}

const Offer& Roster::offer(MemberId from, MemberId to) const { return *find_offer(from, to); }

std::vector<MemberId> Roster::representatives(std::span<const MemberId> members) const {
  // The lowest and the highest id of each kind, since the lower id's preference decides.
  std::map<int, std::pair<MemberId, MemberId>> extremes;
  for (const MemberId member : members) {
    auto& [lowest, highest] =
        extremes.try_emplace(kinds_[index_of(member)], member, member).first->second;
    lowest = std::min(lowest, member);
    highest = std::max(highest, member);
  }
  std::vector<MemberId> sample;
  for (const auto& [kind, ids] : extremes) {
    sample.push_back(ids.first);
    if (ids.second != ids.first) sample.push_back(ids.second);
  }
  return sample;
}

std::vector<const Offer*> Roster::offers_among(std::span<const MemberId> members) const {
  const std::vector<MemberId> sample = representatives(members);
  std::vector<const Offer*> offers;
  for (const MemberId from : sample) {
    for (const MemberId to : sample) {
      if (from != to) offers.push_back(&offer(from, to));
    }
  }
  return offers;
}

std::string Roster::slowest_transport(std::span<const MemberId> members) const {
  const std::vector<const Offer*> offers = offers_among(members);
  return offers.empty() ? "" : slowest_of(offers).name;
}

LinkTraits Roster::slowest_link(std::span<const MemberId> members) const {
  const std::vector<const Offer*> offers = offers_among(members);
  if (offers.empty()) return {};
  LinkTraits link = slowest_of(offers).traits;
  for (const Offer* other : offers) {
    link.window_bytes = std::min(link.window_bytes, other->traits.window_bytes);
  }
  const auto is_near = [&](MemberId member) { return host_of(member) == host_of(members.front()); };
  if (link.local_chunk_bytes != 0 && std::ranges::all_of(members, is_near)) {
    link.chunk_bytes = link.local_chunk_bytes;
  }
  link.chunk_bytes = std::min(link.chunk_bytes, link.window_bytes);
  return link;
}

}  // namespace collectives::control
