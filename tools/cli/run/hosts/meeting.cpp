#include "meeting.hpp"

namespace collectives::cli::hosts {
namespace {

using Judgement = std::variant<KeepWaiting, EnterJob, Refusal>;

constexpr std::size_t kMostHostsNamed = 16;

std::optional<Refusal> compare_flags(const Peer& self, const Peer& peer) {
  const auto [own, other] = std::ranges::mismatch(self.state->flags, peer.state->flags);
  if (own == self.state->flags.end() || other == peer.state->flags.end()) return {};
  return Refusal{
      fmt::format("the launchers disagree: host {} on {} has {}, and host {} on {} has "
                  "{}. Start all with the same flags.",
                  self.info.index, self.process(), *own, peer.info.index, peer.process(), *other)};
}

Refusal refuse_twins(const Peer& first, const Peer& second) {
  return {fmt::format("two launchers are host {}: {} and {}. Give each its own index.",
                      first.info.index, first.process(), second.process())};
}

/// `member` is in a job that has not ended, and that was founded without this launcher.
Judgement judge_succession(const Peer& self, const Peer& member, const std::deque<Peer>& peers,
                           bool takes_successors) {
  if (auto refusal = compare_flags(self, member)) return *refusal;
  for (const Peer& peer : peers) {
    if (peer.info.index != self.info.index || !peer.is_there()) continue;
    const bool is_active = peer.stage() <= Stage::running;
    if (peer.state && is_active && !peer.state->is_interrupted) {
      // Of two successors that come at once, one stays.
      if (peer.job == 0 && self.info.id < peer.info.id) continue;
      return refuse_twins(peer, self);
    }
    if (peer.job == member.job && peer.stage() <= Stage::done) {
      return KeepWaiting{"the end of its predecessor, " + peer.process()};
    }
  }
  if (!takes_successors) return KeepWaiting{"the end of a job that is not elastic"};
  if (!member.state->has_formed) return KeepWaiting{"the ranks of the job to meet"};
  return EnterJob{member.job};
}

Judgement judge_founding(const Peer& self, const std::deque<Peer>& peers, int hosts) {
  std::vector<const Peer*> by_index(hosts);
  by_index[self.info.index] = &self;
  for (const Peer& peer : peers) {
    if (!peer.state || !peer.is_there() || peer.job != 0) continue;
    if (peer.stage() == Stage::refused && !peer.state->refusal.empty()) {
      return Refusal{peer.state->refusal};
    }
    if (peer.stage() != Stage::meeting) continue;
    if (auto refusal = compare_flags(self, peer)) return *refusal;
    const Peer*& holder = by_index.at(peer.info.index);
    if (holder != nullptr) return refuse_twins(*holder, peer);
    holder = &peer;
  }

  EnterJob founding{self.info.id};
  std::vector<int> absent;
  for (int index = 0; index < hosts; ++index) {
    by_index[index] != nullptr ? founding.founders.push_back(by_index[index]->info.id)
                               : absent.push_back(index);
  }
  if (absent.empty() && self.info.index == 0) return founding;
  if (absent.empty()) return KeepWaiting{"host 0 to hear from all hosts"};
  const std::span named = std::span(absent).first(std::min(absent.size(), kMostHostsNamed));
  return KeepWaiting{fmt::format("host{} {}{} of {}", absent.size() == 1 ? "" : "s",
                                 fmt::join(named, ", "),
                                 named.size() < absent.size() ? " and others" : "", hosts)};
}

}  // namespace

Judgement judge_meeting(const Peer& self, const std::deque<Peer>& peers, int hosts,
                        bool takes_successors) {
  const Peer* member = nullptr;
  for (const Peer& peer : peers) {
    if (!peer.state) continue;
    if (std::ranges::count(peer.state->founders, self.info.id) != 0) {
      return EnterJob{peer.job, peer.state->founders};
    }
    if (peer.is_there() && peer.job != 0 && peer.stage() == Stage::running) member = &peer;
  }
  return member != nullptr ? judge_succession(self, *member, peers, takes_successors)
                           : judge_founding(self, peers, hosts);
}

}  // namespace collectives::cli::hosts
