// Who is in a job, and what follows from where they run.
#pragma once

#include <collectives/transport.hpp>

#include <algorithm>
#include <set>
#include <span>
#include <tuple>

#include "base/collective.hpp"
#include "base/contact.hpp"
#include "base/cpu_quota.hpp"

namespace collectives {
struct Tuning;
}

namespace collectives::control {

/// A transport that a member has.
struct Offer {
  std::string name;
  std::string domain;
  std::string address;
  LinkTraits traits;

  static auto fields(auto& self) {
    auto& traits = self.traits;
    return std::tie(self.name, self.domain, self.address, traits.window_bytes, traits.chunk_bytes,
                    traits.multicast, traits.latency_ns, traits.message_ns, traits.byte_ns,
                    traits.local_chunk_bytes);
  }
};

/// What a member tells all others about itself.
struct MemberInfo {
  MemberId id = 0;     ///< A founder claims its rank; a newcomer is given one.
  int size = 1;        ///< The number of founders, as a founder claims it.
  int local_rank = 0;  ///< Given by the roster.
  std::string host;
  std::int32_t pid = 0;
  std::string kernel;
  std::vector<std::uint8_t> cpu_mask;  ///< A bit for each processor that it may run on.
  std::vector<CpuQuota> cpu_quotas{};
  Contact contact;
  std::vector<Offer> offers;  ///< In order of preference.
  std::uint64_t tuning = 0;   ///< The fingerprint of its tuning; 0 without one.
  std::string tuning_file{};  ///< The end of that file's path, for errors.

  /// Only with OnFailure::replace: its rank in the job, for life. A newcomer is given one.
  std::optional<int> rank{};

  bool always_encrypts = false;  ///< Within its host too.

  /// Such as "node7, pid 3391".
  [[nodiscard]] std::string process() const;

  static auto fields(auto& self) {
    return std::tie(self.id, self.size, self.local_rank, self.host, self.pid, self.kernel,
                    self.cpu_mask, self.cpu_quotas, self.contact, self.offers, self.tuning,
                    self.tuning_file, self.rank, self.always_encrypts);
  }
};

/// Every member's MemberInfo, between two changes of the job. All members hold the same roster, and
/// so draw the same conclusions.
class Roster {
 public:
  /// `infos` are by rank.
  static Roster of_founders(std::vector<MemberInfo> infos,
                            std::shared_ptr<const Tuning> tuning = {});

  /// `infos` ascend by id, and `next_id` is above every id that the job has ever had.
  Roster(std::vector<MemberInfo> infos, MemberId next_id, std::shared_ptr<const Tuning> tuning = {},
         std::shared_ptr<const Roster> founders = {});

  /// The learners that stay become voters.
  [[nodiscard]] Roster without(const std::set<MemberId>& members) const;

  /// They get the ids from next_id() on, and the lowest free slots on their hosts.
  [[nodiscard]] Roster with_learners(std::vector<MemberInfo> newcomers) const;

  /// Only with OnFailure::replace: the roster as the job began, in which an id is a rank.
  [[nodiscard]] const std::shared_ptr<const Roster>& founders() const { return founders_; }

  /// For each rank of such a job, the one of `members` that holds it, or kVacant.
  [[nodiscard]] std::vector<MemberId> by_rank(std::span<const MemberId> members) const;
  static constexpr MemberId kVacant = -1;

  /// Those of `newcomers` for whom `members` leave a rank vacant, each with its rank. Where it can,
  /// a rank goes back to the host on which it began.
  [[nodiscard]] std::vector<MemberInfo> fill_vacancies(std::span<const MemberId> members,
                                                       std::vector<MemberInfo> newcomers) const;

  [[nodiscard]] int size() const { return static_cast<int>(infos_.size()); }
  [[nodiscard]] const std::vector<MemberInfo>& infos() const { return infos_; }
  [[nodiscard]] const std::vector<MemberId>& members() const { return members_; }
  [[nodiscard]] MemberId next_id() const { return next_id_; }
  [[nodiscard]] bool contains(MemberId member) const {
    return std::ranges::binary_search(members_, member);
  }

  /// Newcomers that are not yet in any group, and count in no quorum.
  [[nodiscard]] std::span<const MemberId> learners() const {
    return std::span(members_).subspan(index_of(first_learner_));
  }
  [[nodiscard]] bool is_learner(MemberId member) const { return member >= first_learner_; }

  /// Whether that id was a member's, and is no more.
  [[nodiscard]] bool has_dropped(MemberId member) const {
    return member >= 0 && member < next_id_ && !contains(member);
  }

  /// Its place in members(). Here and below, the ids are those of members.
  [[nodiscard]] int index_of(MemberId member) const {
    return static_cast<int>(std::ranges::lower_bound(members_, member) - members_.begin());
  }
  [[nodiscard]] const MemberInfo& operator[](MemberId member) const {
    return infos_[index_of(member)];
  }

  /// This member's own, and unless there is a gap every member's. Null without one.
  [[nodiscard]] const std::shared_ptr<const Tuning>& tuning() const { return tuning_; }

  /// The `bootstrap` error for two members that have no transport in common, that differ in
  /// their tuning and so would choose different algorithms, or of which only one would replace.
  [[nodiscard]] std::optional<Error> find_gap() const;

  /// What `to` offers of the transport that it uses with `from`: the one that the lower id prefers,
  /// of those that both have in one domain.
  [[nodiscard]] const Offer& offer(MemberId from, MemberId to) const;

  /// How many members compete for each processor that this one may run on, or for each core's worth
  /// of its CPU quota; at least 1.
  [[nodiscard]] double ranks_per_core(MemberId member) const {
    return ranks_per_core_[index_of(member)];
  }

  /// Equal for members on one host: those that share a local_domain(), and also the part of it
  /// that a transport is confined to, if its domain is "<local domain>/<part>".
  [[nodiscard]] int host_of(MemberId member) const { return hosts_[index_of(member)]; }

  /// The slowest of a group's links, with the smallest window of any.
  [[nodiscard]] LinkTraits slowest_link(std::span<const MemberId> members) const;

  /// The name of that link's transport. Empty for a group of one.
  [[nodiscard]] std::string slowest_transport(std::span<const MemberId> members) const;

 private:
  /// One for each kind of link among them, at least.
  [[nodiscard]] std::vector<const Offer*> offers_among(std::span<const MemberId> members) const;
  [[nodiscard]] const Offer* find_offer(MemberId from, MemberId to) const;

  /// Up to two of each set of members that offer the same: enough to show every kind of link.
  [[nodiscard]] std::vector<MemberId> representatives(std::span<const MemberId> members) const;

  std::vector<MemberInfo> infos_;
  std::vector<MemberId> members_;
  MemberId next_id_;
  MemberId first_learner_ = next_id_;
  std::shared_ptr<const Tuning> tuning_;
  std::shared_ptr<const Roster> founders_;
  std::vector<int> kinds_;  // Equal for members whose offers differ in their addresses alone.
  std::vector<int> hosts_;
  std::vector<double> ranks_per_core_;
};

}  // namespace collectives::control
