#include "control/state/roster.hpp"

#include "support/errors.hpp"

namespace collectives::testing {
namespace {

using namespace control;

MemberInfo info_on(const std::string& host, int rank, std::uint8_t cpus = 0xff) {
  return {.id = rank,
          .host = host,
          .kernel = host,
          .cpu_mask = {cpus},
          .offers = {{"shm", host, "", {.window_bytes = 8192, .latency_ns = 1}},
                     {"tcp", "", "", {.latency_ns = 2}}}};
}

TEST(Roster, EachPairGetsTheBestTransportThatJoinsIt) {
  const Roster roster = Roster::of_founders({info_on("a", 0), info_on("b", 1), info_on("a", 2)});
  EXPECT_EQ(roster.offer(0, 2).name, "shm");
  EXPECT_EQ(roster.offer(2, 1).name, "tcp");
  EXPECT_EQ(roster[1].local_rank, 0);
  EXPECT_EQ(roster[2].local_rank, 1);
  EXPECT_EQ(roster.slowest_link(std::array{0, 2}).latency_ns, 1);
  EXPECT_EQ(roster.slowest_link(std::array{0, 1, 2}).latency_ns, 2);
  EXPECT_EQ(roster.slowest_link(std::array{0, 1, 2}).window_bytes, 8192U);
}

TEST(Roster, BothEndsChooseAlikeWhenTheirPreferencesDiffer) {
  MemberInfo contrary = info_on("a", 1);
  std::ranges::reverse(contrary.offers);
  const Roster roster = Roster::of_founders({info_on("a", 0), contrary});
  EXPECT_EQ(roster.offer(0, 1).name, "shm");
  EXPECT_EQ(roster.offer(1, 0).name, "shm");
}

TEST(Roster, APairWithoutATransportIsNamed) {
  MemberInfo lonely = info_on("b", 1);
  lonely.offers.pop_back();
  expect_error(Roster::of_founders({info_on("a", 0), lonely}).find_gap().value(),
               ErrorCode::bootstrap, {0, 1}, {"no transport"});
}

TEST(Roster, AFounderHoldsTheRankOfItsPlaceWhateverItClaims) {
  std::vector infos{info_on("a", 0), info_on("a", 1)};
  infos[0].rank = 1;
  infos[1].rank = 1000;
  EXPECT_EQ(Roster::of_founders(infos).by_rank(std::array{0, 1}), (std::vector{0, 1}));
  EXPECT_EQ(Roster::of_founders({}).founders(), nullptr);
}

TEST(Roster, ANewcomerGetsAnUnusedIdAndTheLowestFreeSlotOfItsHost) {
  const Roster founders =
      Roster::of_founders({info_on("a", 0), info_on("a", 1), info_on("b", 2), info_on("a", 3)});
  const Roster later = founders.without({1, 3}).with_learners({info_on("a", 0), info_on("b", 0)});
  EXPECT_EQ(later.members(), (std::vector{0, 2, 4, 5}));
  EXPECT_EQ(later[4].local_rank, 1);
  EXPECT_EQ(later[5].local_rank, 1);
  EXPECT_TRUE(later.has_dropped(3));
  EXPECT_FALSE(later.has_dropped(6));
}

TEST(Roster, CrowdingFollowsHowRanksAreBound) {
  EXPECT_EQ(Roster::of_founders({info_on("a", 0, 1), info_on("a", 1, 2)}).ranks_per_core(0), 1);
  EXPECT_EQ(Roster::of_founders({info_on("a", 0, 1), info_on("b", 1, 1)}).ranks_per_core(0), 1);
  EXPECT_EQ(Roster::of_founders({info_on("a", 0, 1), info_on("a", 1, 1), info_on("a", 2)})
                .ranks_per_core(0),
            2);
  EXPECT_EQ(Roster::of_founders({info_on("a", 0, 3), info_on("a", 1, 3), info_on("a", 2, 3)})
                .ranks_per_core(0),
            1.5);
}

TEST(Roster, AQuotaIsSharedByTheRanksInItsCgroup) {
  std::vector infos{info_on("a", 0), info_on("a", 1), info_on("a", 2), info_on("a", 3),
                    info_on("b", 4)};
  constexpr CpuQuota kPod{.cgroup = 1, .millicores = 2000};
  infos[0].cpu_quotas = infos[1].cpu_quotas = {kPod, {.cgroup = 2, .millicores = 500}};
  infos[2].cpu_quotas = {kPod, {.cgroup = 3, .millicores = 1000}};
  infos[4].cpu_quotas = {kPod};
  const Roster roster = Roster::of_founders(infos);
  EXPECT_EQ(roster.ranks_per_core(0), 4);
  EXPECT_EQ(roster.ranks_per_core(2), 1.5);
  EXPECT_EQ(roster.ranks_per_core(3), 1);
  EXPECT_EQ(roster.ranks_per_core(4), 1);
}

}  // namespace
}  // namespace collectives::testing
