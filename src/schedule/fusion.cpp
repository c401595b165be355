#include "schedule/fusion.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace collectives::schedule {
namespace {

bool reads_from_all(const Step& reduction, const std::vector<int>& peers) {
  std::set<int> senders;
  for (const Source& source : reduction.sources) senders.insert(source.peer);
  return std::ranges::all_of(peers, [&](int peer) { return senders.contains(peer); });
}

bool is_in_callers_memory(const Range& range) {
  return range.space == Space::input || range.space == Space::output;
}

}  // namespace

std::vector<Fusion> find_fusions(const Schedule& schedule, Collective collective,
                                 const std::vector<std::vector<int>>& dependencies) {
  const std::vector<Step>& steps = schedule.steps;
  std::vector<Fusion> fusions(steps.size());
  std::map<std::pair<int, int>, int> terms_sent;  // The latest send, by its peer and its block.
  for (int index = 0; index < std::ssize(steps); ++index) {
    const Step& step = steps[index];
    if (step.ranges.size() != 1) continue;
    const Range& range = step.ranges.front();
    const std::vector<int>& earlier = dependencies[index];

    if (step.kind == Step::Kind::send && earlier.size() == 1) {
      const Step& writer = steps[earlier.front()];
      Fusion& fusion = fusions[earlier.front()];
      if (writer.kind == Step::Kind::reduce && writer.ranges.size() == 1 &&
          fusion.send == Fusion::kNone) {
        fusion = {.send = index, .is_reply = reads_from_all(writer, step.peers)};
      }
    }

    // Only in an all-reduce does the sum of a block come back to where a term of it went from.
    if (collective != Collective::all_reduce || !is_in_callers_memory(range)) continue;
    if (step.kind == Step::Kind::send && step.peers.size() == 1) {
      terms_sent[{step.peers.front(), range.block}] = index;
    } else if (step.kind == Step::Kind::receive) {
      const auto term = terms_sent.find({step.sources.front().peer, range.block});
      if (term != terms_sent.end() && (earlier.empty() || earlier == std::vector{term->second})) {
        fusions[term->second].reply = index;
      }
    }
  }
  return fusions;
}

}  // namespace collectives::schedule
