// The verifier must reject wrong schedules. That it accepts right ones is tested with the
// catalogue.

#include <gtest/gtest.h>

#include <random>

#include "group.hpp"
#include "schedule/builder.hpp"

namespace collectives::testing {
namespace {

using enum Collective;

Group group_of(Collective collective, std::string_view name, const GroupOptions& options) {
  return {algorithms::find_algorithm(collective, name), options};
}

Group group_of(Collective collective, void (*build)(ScheduleBuilder&), int size) {
  return {{.collective = collective, .build = build}, {.size = size, .count = 12}};
}

::testing::AssertionResult rejected(const Group& group, std::string_view words,
                                    const Claims& claims = {}) {
  const std::string fault = group.fault(claims);
  if (fault.find(words) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "the fault is \"" << fault << "\"";
}

TEST(Verifier, NamesTheRankTheStepAndTheFault) {
  Group group = group_of(all_gather, "direct", {.size = 3, .count = 9});
  std::swap(group.schedules[1].steps[2].sources, group.schedules[1].steps[3].sources);
  EXPECT_EQ(group.fault(),
            "rank 1, step 2 (receive output[0] from rank 2): output[0] holds the wrong block: 2 of "
            "rank 2");
}

TEST(Verifier, RejectsAReductionOfDifferentBlocks) {
  Group group = group_of(reduce_scatter, "direct", {.size = 3, .count = 9});
  std::swap(group.schedules[0].steps[0].ranges, group.schedules[0].steps[1].ranges);
  EXPECT_TRUE(rejected(group, "wrong block"));
}

TEST(Verifier, RejectsADroppedTerm) {
  Group group = group_of(reduce, "direct", {.size = 3, .count = 9});
  std::vector<Source>& sources = group.schedules[0].steps[0].sources;
  sources.erase(sources.begin());
  EXPECT_TRUE(rejected(group, "lacks a term"));
}

TEST(Verifier, RejectsADoubledTerm) {
  Group group = group_of(reduce, "direct", {.size = 3, .count = 9});
  std::vector<Source>& sources = group.schedules[0].steps[0].sources;
  sources.push_back(sources.front());
  EXPECT_TRUE(rejected(group, "twice"));

  sources.erase(sources.begin() + 2);
  group.schedules[2].steps.clear();
  EXPECT_TRUE(rejected(group, "the term of rank 0 twice"));
}

TEST(Verifier, RejectsAResultNotFinishedExactlyOnce) {
  Group group = group_of(reduce, "direct", {.size = 2, .count = 9});
  std::vector<Step>& steps = group.schedules[0].steps;
  steps[0].last = false;
  EXPECT_TRUE(rejected(group, "never finished"));

  steps[0].last = true;
  steps.push_back(steps[0]);
  steps[1].sources = {{.ranges = steps[0].ranges}};
  EXPECT_TRUE(rejected(group, "already been finished"));
}

TEST(Verifier, RejectsATermThatIsMovedBeforeItIsReduced) {
  Group group = group_of(reduce, "direct", {.size = 2, .count = 9});
  Schedule& root = group.schedules[0];
  const Range slot{Space::scratch, root.scratch_blocks++, 0, 9};
  root.steps[0].sources[1] = {.ranges = {slot}};
  root.steps.insert(root.steps.begin(),
                    {.kind = Step::Kind::receive, .ranges = {slot}, .sources = {{.peer = 1}}});
  EXPECT_TRUE(rejected(group, "written by a receive or a copy"));
}

TEST(Verifier, RejectsTermsAmongPartialResults) {
  // Rank 2 adds the term of rank 3 to its own, and rank 1 sends its term as it is.
  Group group = group_of(reduce, "binomial_tree", {.size = 4, .count = 9});
  group.schedules[0] = group_of(reduce, "direct", {.size = 3, .count = 9}).schedules[0];
  EXPECT_TRUE(rejected(group, "mix inputs with partial results"));
}

TEST(Verifier, RejectsEarlyRounding) {
  Group group = group_of(all_reduce, "ring", {.size = 3, .count = 9});
  for (Shape& shape : group.shapes) shape.widens = true;
  EXPECT_TRUE(rejected(group, "rounds before the last"));
}

TEST(Verifier, RejectsRanksThatWouldGetDifferentBits) {
  Group group = group_of(all_reduce, "one_shot", {.size = 3, .count = 9});
  std::vector<Source>& sources = group.schedules[2].steps[1].sources;
  std::swap(sources[0], sources[2]);
  EXPECT_TRUE(rejected(group, "another order"));
}

TEST(Verifier, RejectsAReceiveOverWhatAPeerMayStillBeReading) {
  // Rank 1 also sends its term to rank 2, which need not have read it when rank 0 answers.
  Group group = group_of(all_reduce, "gather_broadcast",
                         {.size = 3, .count = 9, .placement = Placement::in_place});
  group.schedules[1].steps.front().peers.push_back(2);
  group.schedules[2].scratch_blocks = 1;
  group.schedules[2].steps.push_back({.kind = Step::Kind::receive,
                                      .ranges = {{Space::scratch, 0, 0, 9}},
                                      .sources = {{.peer = 1}}});
  EXPECT_TRUE(rejected(group, "what rank 2 is still reading"));
}

TEST(Verifier, RejectsAFalseClaimOfRankOrder) {
  const Group group = group_of(all_reduce, "ring", {.size = 3, .count = 9});
  EXPECT_TRUE(rejected(group, "rank order", {.rank_order = true}));
}

TEST(Verifier, RejectsAnUnpairedMessage) {
  for (const int rank : {0, 1}) {
    Group group = group_of(broadcast, "chain", {.size = 2, .count = 9});
    group.schedules[rank].steps.clear();
    EXPECT_TRUE(rejected(group, rank == 0 ? "never sends" : "never receives"));
  }
}

TEST(Verifier, RejectsEndsThatDisagree) {
  Group uneven = group_of(scatter, "direct", {.size = 2, .count = 4});
  uneven.shapes[1].count = 10;
  uneven.schedules[1].steps[0].ranges[0].count = 5;
  EXPECT_TRUE(rejected(uneven, "another count"));

  Group mixed = group_of(reduce, "binomial_tree", {.size = 2, .count = 4, .widens = true});
  mixed.schedules[1] = group_of(reduce, "direct", {.size = 2, .count = 4}).schedules[1];
  EXPECT_TRUE(rejected(mixed, "another type"));
}

TEST(Verifier, RejectsMisuseOfMemory) {
  const auto with_copy = [](const Range& from, const Range& to, std::string_view words) {
    Group group = group_of(all_gather, "direct", {.count = 4});
    group.schedules[0].scratch_blocks = 1;
    group.schedules[0].steps[0] = {.ranges = {to}, .sources = {{.ranges = {from}}}};
    return rejected(group, words);
  };
  const Range input{Space::input, 0, 0, 4};
  const Range output{Space::output, 0, 0, 4};
  EXPECT_TRUE(with_copy(output, input, "writes to the input"));
  EXPECT_TRUE(with_copy({Space::scratch, 0, 0, 4}, output, "unwritten"));
  EXPECT_TRUE(with_copy(input, {Space::scratch, 1, 0, 4}, "out of bounds"));
  EXPECT_TRUE(with_copy(input, {Space::output, 1, 4, 4}, "out of bounds"));
  EXPECT_TRUE(with_copy(input, {Space::output, 0, 1, 4}, "wrong offset"));
  EXPECT_TRUE(with_copy(input, {Space::scratch, 0, 0, 4}, "never written"));
}

TEST(Verifier, RejectsAnInputThatHidesInPlaceUse) {
  Group group = group_of(all_to_all, "direct", {.size = 2, .count = 4});
  group.shapes[1].in_place = true;
  EXPECT_TRUE(rejected(group, "in place"));
}

TEST(Verifier, RejectsASendToSelf) {
  Group group = group_of(broadcast, "chain", {.size = 2, .count = 4});
  group.schedules[0].steps[0].peers = {0};
  EXPECT_TRUE(rejected(group, "not a peer"));
}

TEST(Verifier, RejectsRanksThatAllReceiveFirst) {
  Group group = group_of(barrier, "dissemination", {.size = 2});
  for (Schedule& schedule : group.schedules) std::swap(schedule.steps[0], schedule.steps[1]);
  EXPECT_TRUE(rejected(group, "deadlock"));
}

TEST(Verifier, RejectsANeedForTwoMessagesOnALink) {
  const auto build = [](ScheduleBuilder& schedule) {
    const Range token = schedule.token();
    for (int twice = 0; twice < 2; ++twice) schedule.send(1 - schedule.rank(), token);
    for (int twice = 0; twice < 2; ++twice) schedule.receive(1 - schedule.rank(), token);
  };
  EXPECT_TRUE(rejected(group_of(barrier, +build, 2), "deadlock"));
}

// Rank 1 takes the first message of rank 0 only once rank 3 has had the second.
TEST(Verifier, RejectsANeedForTwoSlotsOfSendsToSeveralPeers) {
  const auto build = [](ScheduleBuilder& schedule) {
    const Range token = schedule.token();
    if (schedule.rank() == 0) {
      schedule.send_to_each({1, 2}, token);
      schedule.send_to_each({2, 3}, token);
      return;
    }
    if (schedule.rank() == 1) schedule.receive(3, token);
    schedule.receive(0, token);
    if (schedule.rank() == 2) schedule.receive(0, token);
    if (schedule.rank() == 3) schedule.send(1, token);
  };
  Group group = group_of(barrier, +build, 4);
  EXPECT_TRUE(rejected(group, "deadlock"));

  // As sends to one peer each they get through, though they make no barrier.
  std::vector<Step>& steps = group.schedules[0].steps;
  steps.resize(4, steps[0]);
  for (int index = 0; index < 4; ++index) steps[index].peers = {1 + (index + 1) / 2};
  EXPECT_TRUE(rejected(group, "can leave the barrier"));
}

TEST(Verifier, RejectsABarrierWhoseRoundsAreNotOrdered) {
  Group group = group_of(barrier, "dissemination", {.size = 4});
  group.schedules[0].scratch_blocks = 2;
  group.schedules[0].steps[2].ranges[0].block = 1;
  EXPECT_TRUE(rejected(group, "rank 2 can leave the barrier before rank 3"));
}

TEST(Verifier, RejectsDependenciesThatMissAConflict) {
  const auto none = [](const Schedule& schedule) {
    return std::vector<std::vector<int>>(schedule.steps.size());
  };
  const Group write_after_read =
      group_of(all_to_all, "direct", {.size = 2, .count = 4, .placement = Placement::in_place});
  EXPECT_TRUE(rejected(write_after_read, "no dependency", {.dependencies = none}));
  const Group read_after_write = group_of(broadcast, "chain", {.size = 3, .count = 4});
  EXPECT_TRUE(rejected(read_after_write, "no dependency", {.dependencies = none}));
}

/// The fusions of every rank, with one change.
template <void (*kChange)(std::vector<Fusion>&)>
Claims with_fusions() {
  return {.fusions = [](const Schedule& schedule, Collective collective,
                        const std::vector<std::vector<int>>& dependencies) {
    std::vector<Fusion> fusions = find_fusions(schedule, collective, dependencies);
    kChange(fusions);
    return fusions;
  }};
}

// Among three ranks, two_shot has two sends, the reduction, its send, and two receives.
void fuse_with_a_term(std::vector<Fusion>& fusions) { fusions[2].send = 0; }
void swap_the_replies(std::vector<Fusion>& fusions) {
  std::swap(fusions[0].reply, fusions[1].reply);
}
void await_the_reduction(std::vector<Fusion>& fusions) { fusions[0].reply = 2; }
void call_every_send_a_reply(std::vector<Fusion>& fusions) {
  for (Fusion& fusion : fusions) fusion.is_reply = fusion.send != Fusion::kNone;
}

TEST(Verifier, RejectsAWrongFusion) {
  const Group apart = group_of(all_reduce, "two_shot", {.size = 3, .count = 9});
  EXPECT_TRUE(rejected(apart, "does not send its result", with_fusions<fuse_with_a_term>()));
  EXPECT_TRUE(rejected(apart, "cannot take its reply", with_fusions<await_the_reduction>()));
  EXPECT_TRUE(rejected(apart, "its reply is for step", with_fusions<swap_the_replies>()));
  const Group in_place =
      group_of(all_reduce, "two_shot", {.size = 3, .count = 9, .placement = Placement::in_place});
  EXPECT_TRUE(rejected(in_place, "its reply may overwrite", with_fusions<swap_the_replies>()));
  const Group ring = group_of(all_reduce, "ring", {.size = 3, .count = 9});
  EXPECT_TRUE(rejected(ring, "reads nothing of it", with_fusions<call_every_send_a_reply>()));
}

TEST(Fusions, AreFoundInEveryAlgorithmThatSendsASum) {
  for (const algorithms::Algorithm& algorithm : algorithms::algorithms_for(all_reduce)) {
    const Group group(algorithm, {.size = 4, .count = 16});
    const auto is_fused = [](const Schedule& schedule) {
      return std::ranges::any_of(find_fusions(schedule, all_reduce, data_dependencies(schedule)),
                                 [](const Fusion& fusion) { return fusion.send != Fusion::kNone; });
    };
    EXPECT_EQ(std::ranges::any_of(group.schedules, is_fused), algorithm.name != "one_shot")
        << algorithm.name;
  }
}

// Makes one change that no correct schedule survives, or returns false.
bool mutate(Group& group, std::mt19937& random) {
  const auto pick = [&](auto& items) -> auto& { return items[random() % items.size()]; };
  const auto size = static_cast<int>(group.schedules.size());
  const int shift = 1 + static_cast<int>(random() % (size - 1));
  std::vector<Step>& steps = pick(group.schedules).steps;
  Step& step = pick(steps);
  Source* source = step.sources.empty() ? nullptr : &pick(step.sources);
  const bool local = source != nullptr && source->peer == Source::kLocal;
  Range& range = pick(local && random() % 2 == 0 ? source->ranges : step.ranges);
  switch (random() % 7) {
    case 0:
      steps.erase(steps.begin() + (&step - steps.data()));
      return true;
    case 1:
      step.last = !step.last;
      return true;
    case 2:
      ++range.count;
      return true;
    case 3: {
      if (local) return false;
      int& peer = source != nullptr ? source->peer : pick(step.peers);
      peer = (peer + shift) % size;
      return true;
    }
    case 4:
      if (source == nullptr) return false;
      step.sources.push_back(*source);
      return true;
    case 5:
      if (source == nullptr) return false;
      step.sources.erase(step.sources.begin() + (source - step.sources.data()));
      return true;
    default:
      // Where blocks are equal this is a well-formed range, and only its contents are wrong.
      if (range.space != Space::input && range.space != Space::output) return false;
      range.block = (range.block + shift) % size;
      range.offset = range.block * range.count;
      return true;
  }
}

TEST(Verifier, RejectsRandomMutations) {
  for (const algorithms::Algorithm& algorithm : algorithms::catalogue()) {
    for (unsigned seed = 0; seed < 400; ++seed) {
      std::mt19937 random(seed);
      const int size = 2 + static_cast<int>(random() % 8);
      Group group(algorithm,
                  {.size = size,
                   .count = 8U * size,
                   .root = has_root(algorithm.collective) ? static_cast<int>(random() % size) : 0,
                   .placement = static_cast<Placement>(random() % 3),
                   .widens = reduces(algorithm.collective) && random() % 2 == 0});
      while (!mutate(group, random)) {
      }
      ASSERT_NE(group.fault(), "") << label_of(algorithm) << ", seed " << seed;
    }
  }
}

}  // namespace
}  // namespace collectives::testing
