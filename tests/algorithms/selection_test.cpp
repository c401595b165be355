#include "algorithms/selection.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "group.hpp"

namespace collectives::testing {
namespace {

using namespace algorithms;
using namespace schedule;

constexpr std::size_t kKiB = 1024;
constexpr std::size_t kMiB = 1024 * kKiB;

constexpr LinkTraits kSharedMemory{.window_bytes = 512 * kKiB,
                                   .chunk_bytes = 64 * kKiB,
                                   .multicast = true,
                                   .latency_ns = 150,
                                   .message_ns = 30,
                                   .byte_ns = 0.05};
constexpr LinkTraits kTcp{};

std::string_view choice(const MachineModel& machine, std::size_t bytes,
                        Collective collective = Collective::all_reduce) {
  return Selector(machine).select(collective, bytes / 4, DataType::f32, false).name;
}

TEST(Selection, SharedMemoryGoesFromOneShotToTwoShot) {
  for (const int size : {2, 3, 4, 8}) {
    for (const double ranks_per_core : {1.0, size / 2.0}) {
      const MachineModel machine{size, kSharedMemory, ranks_per_core};
      EXPECT_EQ(choice(machine, 8), "one_shot") << size << " ranks, " << ranks_per_core;
      EXPECT_EQ(choice(machine, 16 * kMiB), "two_shot") << size << " ranks, " << ranks_per_core;
    }
  }
}

TEST(Selection, TwoRanksShareTheReductionOfALargeMessage) {
  LinkTraits shm = kSharedMemory;
  shm.byte_ns = 0.1;
  const LinkTraits tcp{2 * kMiB, 256 * kKiB, false, 5'000, 4'000, 0.2};
  for (const LinkTraits& link : {shm, tcp}) {
    EXPECT_EQ(choice({2, link}, 16 * kMiB), "two_shot") << link.byte_ns;
  }
  EXPECT_EQ(choice({2, tcp}, 64 * kKiB, Collective::broadcast), "direct");
}

TEST(Selection, CrowdedTcpGoesFromAStarToTwoShot) {
  for (const int size : {4, 8}) {
    const MachineModel machine{size, kTcp, size / 2.0};
    EXPECT_EQ(choice(machine, 8), "gather_broadcast") << size;
    EXPECT_EQ(choice(machine, 32 * kKiB), "gather_broadcast") << size;
    EXPECT_EQ(choice(machine, 16 * kMiB), "two_shot") << size;
  }
}

TEST(Selection, LargeGroupsTakeFewRoundsWhenSmallAndFewBytesWhenLarge) {
  for (const int size : {1000, 1024}) {
    const MachineModel machine{size, kTcp};
    EXPECT_EQ(choice(machine, 8), "recursive_doubling");
    EXPECT_EQ(choice(machine, 0, Collective::barrier), "dissemination");
    EXPECT_EQ(choice(machine, 8, Collective::broadcast), "binomial_tree");
    EXPECT_EQ(choice(machine, 4U * size, Collective::all_gather), "bruck");
    EXPECT_EQ(choice(machine, 4U * size, Collective::all_to_all), "bruck");

    const std::string_view large = choice(machine, 1024 * kMiB);
    EXPECT_TRUE(large == "ring" || large == "halving_doubling") << large;
    const std::string_view spread = choice(machine, 1024 * kMiB, Collective::broadcast);
    EXPECT_TRUE(spread == "chain" || spread == "scatter_all_gather") << spread;
  }
}

MachineModel cluster(const std::vector<int>& host_sizes) {
  const Hosts hosts = Hosts::from_labels(labels_for(host_sizes));
  return {.size = hosts.size(), .link = kTcp, .hosts = hosts, .local_link = kSharedMemory};
}

TEST(Selection, SeveralHostsGetTheAlgorithmsThatAreMadeForThem) {
  for (const std::vector<int>& host_sizes :
       {std::vector{3, 3}, {2, 2, 2, 2}, {8, 8, 7}, {8, 8, 8, 8}}) {
    EXPECT_EQ(choice(cluster(host_sizes), 64 * kMiB), "two_level") << host_sizes.size() << " hosts";
  }
  const MachineModel four = cluster({8, 8, 8, 8});
  EXPECT_EQ(choice(four, 64 * kMiB, Collective::reduce_scatter), "two_level");
  EXPECT_EQ(choice(four, 64 * kMiB, Collective::all_gather), "two_level");
  EXPECT_EQ(choice(four, 16 * kKiB, Collective::broadcast), "two_level");
  EXPECT_EQ(choice(four, 16 * kKiB, Collective::all_to_all), "two_level");
  EXPECT_EQ(choice(cluster(std::vector(100, 8)), 256 * kKiB), "double_binary_tree");
}

TEST(Selection, OneHostNeverGetsAnAlgorithmForSeveral) {
  for (const int size : {2, 7, 100, 1000}) {
    Selector selector({size, kTcp});
    for (const Algorithm& algorithm : catalogue()) {
      EXPECT_EQ(selector.considers(algorithm), !algorithm.for_several_hosts);
      for (std::size_t count = 1; count < 1024 * kMiB; count *= 8) {
        ASSERT_FALSE(
            selector.select(algorithm.collective, count, DataType::f32, false).for_several_hosts);
      }
    }
  }
}

TEST(Selection, ReproducibleKeepsRankOrderAcrossHosts) {
  Selector selector(cluster({8, 8, 8, 8}));
  for (std::size_t count = 1; count < 1024 * kMiB; count *= 8) {
    EXPECT_TRUE(selector.select(Collective::all_reduce, count, DataType::f32, true).rank_order);
  }
}

TEST(Selection, NoReductionTakesMoreSourcesThanTheMachineAllows) {
  MachineModel machine = cluster({8, 8});
  const Algorithm& two_level = find_algorithm(Collective::all_reduce, "two_level");
  machine.most_sources = 8;
  EXPECT_TRUE(Selector(machine).considers(two_level));
  machine.most_sources = 7;
  EXPECT_FALSE(Selector(machine).considers(two_level));
}

TEST(Selection, TheRanksOfAHostShareItsInterface) {
  const Algorithm& two_shot = find_algorithm(Collective::all_reduce, "two_shot");
  const auto estimate = [&](const std::vector<int>& host_sizes) {
    return Selector(cluster(host_sizes)).estimate_ns(two_shot, 64 * kMiB, DataType::f32);
  };
  // Half of each rank's bytes stay within its host, but eight ranks send the rest through one link.
  EXPECT_GT(estimate({8, 8}), 2 * estimate(std::vector(16, 1)));
}

TEST(Selection, ARingPaysForTheNetworkOnlyWhereItLeavesAHost) {
  const Algorithm& ring = find_algorithm(Collective::all_reduce, "ring");
  const auto estimate = [&](const std::vector<int>& host_sizes) {
    return Selector(cluster(host_sizes)).estimate_ns(ring, 16, DataType::f32);
  };
  EXPECT_LT(2 * estimate({8, 8}), estimate(std::vector(16, 1)));
}

TEST(Selection, ReproducibleKeepsRankOrder) {
  Selector selector({100, kTcp});
  for (const Collective collective :
       {Collective::all_reduce, Collective::reduce_scatter, Collective::reduce}) {
    for (std::size_t count = 1; count < 1024 * kMiB; count *= 8) {
      EXPECT_TRUE(selector.select(collective, count, DataType::bf16, true).rank_order);
    }
  }
}

TEST(Selection, DoesNotDependOnEarlierCalls) {
  const MachineModel machine{24, kTcp, 1.5};
  Selector used(machine);
  for (const Algorithm& algorithm : catalogue()) {
    for (const DataType type : {DataType::f16, DataType::f64, DataType::f8e4m3}) {
      EXPECT_EQ(used.estimate_ns(algorithm, 2400, type),
                Selector(machine).estimate_ns(algorithm, 2400, type));
    }
  }
}

TEST(Selection, EstimatesAreFiniteAndGrowWithTheCount) {
  for (const int size : {1, 2, 7, 16, 17, 18, 200}) {
    Selector selector({size, kSharedMemory});
    for (const Algorithm& algorithm : catalogue()) {
      double previous = 0;
      for (std::size_t count = 0; count < kMiB * kMiB; count = count * 16 + size) {
        const double ns = selector.estimate_ns(algorithm, count, DataType::bf16);
        ASSERT_TRUE(std::isfinite(ns) && ns >= previous) << label_of(algorithm) << ", " << size;
        previous = ns;
      }
    }
  }
}

TEST(Chunking, FitsTheWindow) {
  for (const Algorithm& algorithm : catalogue()) {
    for (const int size : {1, 2, 7, 64, 5000}) {
      for (const DataType type : {DataType::f8e4m3, DataType::bf16, DataType::f64}) {
        SCOPED_TRACE(label_of(algorithm) + ", size " + std::to_string(size));
        const auto [elements, depth] = choose_chunking(algorithm, {size, kTcp}, kMiB * kMiB, type);
        const bool wide = reduces(algorithm.collective) && !algorithm.rank_order;
        const std::size_t widest = size_of(wide ? accumulator_of(type) : type);
        const std::size_t bytes = elements * size_of(type);
        ASSERT_TRUE(elements >= 1 && depth >= 1 && depth <= kWindowMessages);
        ASSERT_LE(depth * elements * widest * algorithm.width(size), kTcp.window_bytes);
        ASSERT_TRUE(bytes < 64 || bytes % 64 == 0) << bytes;
      }
    }
  }
}

TEST(Chunking, IsDeepOnlyWithRoomAndSeveralChunks) {
  const Algorithm& two_shot = find_algorithm(Collective::all_reduce, "two_shot");
  const auto depth = [&](int size, std::size_t count) {
    const Chunking chunking = choose_chunking(two_shot, {size, kSharedMemory}, count, DataType::u8);
    EXPECT_EQ(chunking.elements, 64 * kKiB);
    return chunking.depth;
  };
  EXPECT_EQ(depth(2, 128 * kKiB), 1);
  EXPECT_EQ(depth(2, 128 * kKiB + 1), 2);
  EXPECT_EQ(depth(2, 64 * kMiB), kWindowMessages);
  EXPECT_EQ(depth(8, 64 * kMiB), 1);
}

TEST(Chunking, AllToAllVGetsTheGeneralChunk) {
  const Chunking chunking = choose_chunking(find_algorithm(Collective::all_to_all_v, "direct"),
                                            {8, kSharedMemory}, 0, DataType::f32);
  EXPECT_EQ(chunking.elements, 16 * kKiB);
  EXPECT_EQ(chunking.depth, 1);
}

TEST(Chunking, AnAllToAllSharesOneWindowInChunksThatDivideIt) {
  const Algorithm& direct = find_algorithm(Collective::all_to_all, "direct");
  const LinkTraits link{.window_bytes = 256 * kKiB, .chunk_bytes = 128 * kKiB, .multicast = true};
  const auto pass_bytes = [&](int size) {
    const Chunking chunking = choose_chunking(direct, {size, link}, 64 * kMiB, DataType::u8);
    return chunking.elements * chunking.depth;
  };
  EXPECT_EQ(pass_bytes(2), 256 * kKiB);
  EXPECT_EQ(pass_bytes(3), 128 * kKiB);
  EXPECT_EQ(pass_bytes(4), 128 * kKiB);
  EXPECT_EQ(pass_bytes(8), 64 * kKiB);
  EXPECT_EQ(pass_bytes(64), 64 * kKiB);
}

TEST(Chunking, NeverFallsBelowOneElement) {
  const Chunking chunking = choose_chunking(find_algorithm(Collective::all_reduce, "one_shot"),
                                            {1 << 20, kTcp}, 100, DataType::f64);
  EXPECT_EQ(chunking.elements, 1U);
  EXPECT_EQ(chunking.depth, 1);
}

}  // namespace
}  // namespace collectives::testing
