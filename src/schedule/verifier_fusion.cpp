// The proof that fused reductions change no result.

#include <map>

#include "schedule/verifier_passes.hpp"

namespace collectives::schedule::verifier {
namespace {

bool is_only(const Ranges& ranges, const Range& range) {
  return ranges.size() == 1 && ranges.front() == range;
}

bool names(const Step& step, const Range& range) {
  const auto holds = [&](const Ranges& ranges) { return std::ranges::count(ranges, range) != 0; };
  return holds(step.ranges) || std::ranges::any_of(step.sources, holds, &Source::ranges);
}

// The executor sends early only once all else that the send waits for has run, so it remains to
// show that the result is the message.
void check_fused_send(const Call& call, StepId id, const Fusion& fusion,
                      const Dependencies& dependencies) {
  const Step& reduction = call.step(id);
  const Step& send = call.step({id.rank, fusion.send});
  if (reduction.kind != Step::Kind::reduce || send.kind != Step::Kind::send ||
      send.ranges.size() != 1 || !is_only(reduction.ranges, send.ranges.front()) ||
      std::ranges::count(dependencies[fusion.send], id.step) == 0) {
    call.reject(id, "it is fused with step " + std::to_string(fusion.send) +
                        ", which does not send its result");
  }
  for (const int peer : send.peers) {
    if (fusion.is_reply && std::ranges::count(reduction.sources, peer, &Source::peer) == 0) {
      call.reject(id, "it replies to rank " + std::to_string(peer) + ", but reads nothing of it");
    }
  }
}

// The peer may write the range of `receive` from the moment that `send` has run.
void check_reply_target(const Call& call, StepId send, int receive,
                        const Dependencies& dependencies) {
  const Step& sent = call.step(send);
  const Step& received = call.step({send.rank, receive});
  if (receive < send.step || sent.peers.size() != 1 || sent.ranges.size() != 1 ||
      received.kind != Step::Kind::receive || received.ranges.size() != 1 ||
      received.ranges.front().space != Space::output ||
      received.ranges.front().count != sent.ranges.front().count) {
    call.reject(send, "step " + std::to_string(receive) + " cannot take its reply");
  }
  for (int index = 0; index < receive; ++index) {
    const Step& other = call.step({send.rank, index});
    if (index == send.step || !names(other, received.ranges.front())) continue;
    // The reader of another send may be at it long after that step has ended.
    if (other.kind == Step::Kind::send || index > send.step ||
        !follows(dependencies, send.step, index)) {
      call.reject(send, "its reply may overwrite what step " + std::to_string(index) + " uses");
    }
  }
}

}  // namespace

void check_fusions(const Call& call, std::span<const Message> messages,
                   std::span<const Dependencies> dependencies,
                   std::span<const std::vector<Fusion>> fusions) {
  for (int rank = 0; rank < call.size(); ++rank) {
    for (int step = 0; step < std::ssize(fusions[rank]); ++step) {
      const Fusion& fusion = fusions[rank][step];
      if (fusion.send != Fusion::kNone)
        check_fused_send(call, {rank, step}, fusion, dependencies[rank]);
      if (fusion.reply != Fusion::kNone)
        check_reply_target(call, {rank, step}, fusion.reply, dependencies[rank]);
    }
  }

  // Each end has decided alone, so the reply that one writes must be the one that the other awaits.
  std::map<std::array<int, 3>, int> receives;  // By the sender, its step, and the receiver.
  for (const auto& [send, receive, source] : messages)
    receives[{send.rank, send.step, receive.rank}] = receive.step;
  for (const auto& [send, receive, source] : messages) {
    const int awaited = fusions[send.rank][send.step].reply;
    const Fusion& reader = fusions[receive.rank][receive.step];
    if (awaited == Fusion::kNone || !reader.is_reply) continue;
    const auto reply = receives.find({receive.rank, reader.send, send.rank});
    if (reply != receives.end() && reply->second != awaited) {
      call.reject(send, "its reply is for step " + std::to_string(reply->second) + ", not " +
                            std::to_string(awaited));
    }
  }
}

}  // namespace collectives::schedule::verifier
