// The proofs about the order in which steps can run.

#include <collectives/error.hpp>

#include <array>
#include <functional>

#include "schedule/verifier_passes.hpp"

namespace collectives::schedule::verifier {
namespace {

bool same_link(const Message& one, const Message& other) {
  return one.send.rank == other.send.rank && one.receive.rank == other.receive.rank;
}

// A send to several peers waits until the readers of the one before it have emptied their slot.
void share_one_slot(const Call& call, std::span<const Message> messages,
                    std::span<const Dependencies> dependencies, StepGraph& graph) {
  for (int rank = 0; rank < call.size(); ++rank) {
    const std::vector<Step>& steps = call.schedules()[rank].steps;
    std::optional<int> previous;
    for (int step = 0; step < std::ssize(steps); ++step) {
      if (steps[step].peers.size() < 2) continue;
      if (previous) {
        const std::vector<int>& peers = steps[step].peers;
        if (std::ranges::find_first_of(peers, steps[*previous].peers) == peers.end() &&
            !follows(dependencies[rank], step, *previous)) {
          call.reject({rank, step}, "it races step " + std::to_string(*previous) +
                                        " for the slot of sends to several peers");
        }
        for (const Message& message : messages) {
          if (message.send.rank == rank && message.send.step == *previous) {
            graph.add(message.receive, {rank, step});
          }
        }
      }
      previous = step;
    }
  }
}

}  // namespace

bool follows(const Dependencies& dependencies, int later, int earlier) {
  if (later == earlier || std::ranges::binary_search(dependencies[later], earlier)) return true;
  std::vector<bool> reached(later + 1);
  reached[later] = true;
  for (int step = later; step > earlier; --step) {
    if (!reached[step]) continue;
    for (const int dependency : dependencies[step]) reached[dependency] = true;
  }
  return reached[earlier];
}

void check_conflicts(const Call& call, int rank, const Dependencies& dependencies) {
  const Schedule& schedule = call.schedules()[rank];

  // A read must follow the latest write; a write, that and the reads since. The rest is implied.
  struct History {
    std::optional<int> writer;
    std::vector<int> readers;
  };
  std::array<std::vector<History>, kSpaceCount> histories{
      std::vector<History>(), std::vector<History>(call.parts()),
      std::vector<History>(schedule.scratch_blocks), std::vector<History>(schedule.partial_blocks)};

  const auto access = [&](const Range& range, int step, bool writes) {
    if (range.space == Space::input) return;
    const auto must_follow = [&](int earlier) {
      if (follows(dependencies, step, earlier)) return;
      call.reject({rank, step}, "no dependency orders it after step " + std::to_string(earlier) +
                                    ", with which it conflicts over " + to_string(range));
    };
    History& history = histories[static_cast<std::size_t>(range.space)][range.block];
    if (history.writer && (!writes || history.readers.empty())) must_follow(*history.writer);
    if (!writes) {
      history.readers.push_back(step);
      return;
    }
    if (history.writer == step) call.reject({rank, step}, "it writes a range twice");
    for (const int reader : history.readers) must_follow(reader);
    history.readers.clear();
    history.writer = step;
  };

  for (int index = 0; index < std::ssize(schedule.steps); ++index) {
    const std::vector<int>& earlier = dependencies[index];
    if (std::ranges::adjacent_find(earlier, std::greater_equal{}) != earlier.end() ||
        (!earlier.empty() && (earlier.front() < 0 || earlier.back() >= index))) {
      call.reject({rank, index}, "its dependencies are not earlier steps in ascending order");
    }
    const Step& step = schedule.steps[index];
    for (const Source& source : step.sources) {
      for (const Range& range : source.ranges) access(range, index, false);
    }
    for (const Range& range : step.ranges) access(range, index, step.kind != Step::Kind::send);
  }
}

// Every rule of the executor makes one step wait for another, whatever the timing. So no run
// deadlocks if, and only if, those waits form no circle. The strictest is that of a device's
// stream, which runs the steps one after another.
std::vector<StepId> check_progress(const Call& call, std::span<const Message> messages,
                                   std::span<const Dependencies> dependencies) {
  StepGraph graph(call.schedules());
  for (int rank = 0; rank < call.size(); ++rank) {
    for (int step = 0; step < std::ssize(dependencies[rank]); ++step) {
      if (step != 0) graph.add({rank, step - 1}, {rank, step});
    }
  }
  const Message* previous = nullptr;
  for (const Message& message : messages) {
    graph.add(message.send, message.receive);
    // A link holds one message, which also keeps its steps in order. That covers a send that stays
    // unfinished until it is received, too: nothing but its link's next send waits for it.
    if (previous != nullptr && same_link(*previous, message)) {
      graph.add(previous->receive, message.send);
    }
    previous = &message;
  }
  share_one_slot(call, messages, dependencies, graph);
  return graph.order();
}

void check_lasting_sends(const Call& call, std::span<const Message> messages,
                         std::span<const Dependencies> dependencies) {
  const StepNumbers numbers(call.schedules());
  StepGraph graph(call.schedules());
  std::vector<std::vector<int>> overwriters(numbers.size());
  for (int rank = 0; rank < call.size(); ++rank) {
    const std::vector<bool> lasts =
        lasting_sends(call.schedules()[rank], call.collective(), dependencies[rank]);
    for (int step = 0; step < std::ssize(lasts); ++step) {
      for (const int earlier : dependencies[rank][step]) {
        graph.add({rank, earlier}, {rank, step});
        if (lasts[earlier]) overwriters[numbers[{rank, earlier}]].push_back(step);
      }
    }
  }
  for (const Message& message : messages) graph.add(message.send, message.receive);

  for (const Message& message : messages) {
    for (const int step : overwriters[numbers[message.send]]) {
      if (graph.leads(message.receive, {message.send.rank, step})) continue;
      call.reject({message.send.rank, step}, "it may overwrite what rank " +
                                                 std::to_string(message.receive.rank) +
                                                 " is still reading in place");
    }
  }
}

void check_barrier(const Call& call, std::span<const Message> messages,
                   std::span<const Dependencies> dependencies, std::span<const StepId> order) {
  const StepNumbers numbers(call.schedules());
  std::vector<std::vector<int>> senders(numbers.size());
  for (const Message& message : messages) {
    senders[numbers[message.receive]].push_back(numbers[message.send]);
  }

  // Sets of ranks, as bits: those that must have entered before a step ends, or a rank leaves.
  using Ranks = std::vector<std::uint64_t>;
  const Ranks nobody(call.size() / 64 + 1);
  std::vector<Ranks> before_step(numbers.size(), nobody);
  std::vector<Ranks> before_leaving(call.size(), nobody);
  const auto bit = [](int rank) { return std::uint64_t{1} << (rank % 64); };
  const auto merge = [](Ranks& into, const Ranks& from) {
    std::ranges::transform(into, from, into.begin(), std::bit_or{});
  };
  for (const StepId id : order) {
    Ranks& entered = before_step[numbers[id]];
    entered[id.rank / 64] |= bit(id.rank);
    for (const int send : senders[numbers[id]]) merge(entered, before_step[send]);
    for (const int earlier : dependencies[id.rank][id.step]) {
      merge(entered, before_step[numbers[{id.rank, earlier}]]);
    }
    merge(before_leaving[id.rank], entered);
  }

  for (int rank = 0; rank < call.size(); ++rank) {
    for (int other = 0; other < call.size(); ++other) {
      if (other == rank || (before_leaving[rank][other / 64] & bit(other)) != 0) continue;
      throw Error(ErrorCode::invalid_argument, "rank " + std::to_string(rank) +
                                                   " can leave the barrier before rank " +
                                                   std::to_string(other) + " enters it");
    }
  }
}

}  // namespace collectives::schedule::verifier
