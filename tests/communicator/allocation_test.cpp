// Buffers from Communicator::allocate().
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <numeric>
#include <random>

#include "shm/arena.hpp"
#include "shm/shm.hpp"
#include "support/probe.hpp"
#include "support/ranks.hpp"
#include "trials.hpp"

namespace collectives::testing {
namespace {

static_assert(std::convertible_to<Allocation<float>&, Buffer>);
static_assert(!std::convertible_to<const Allocation<float>&, Buffer>);
static_assert(!std::convertible_to<Allocation<float>, LastingBuffer>);

void try_every_way_in_allocations(Communicator& comm, std::size_t count) {
  int turn = 0;
  for (const auto& [collective, algorithm] : every_way()) {
    for (const bool in_place : {false, true}) {
      // Now and then one rank has ordinary memory.
      std::optional<InAllocations> allocated;
      if (++turn % 7 != comm.rank()) allocated.emplace(comm);
      try_once(collective, {comm, algorithm, count, in_place, turn % comm.size()});
    }
  }
}

TEST(Allocations, EveryAlgorithmIsRightOverManyChunks) {
  for (const auto& [size, transport] : {std::pair{2, "shm"}, {4, "shm"}, {3, "mixed"}}) {
    run_ranks({.size = size, .transport = transport, .small_chunks = true}, [](Communicator& comm) {
      try_every_way_in_allocations(comm, 3'400UL * comm.size() + 3);
    });
  }
}

TEST(Allocations, EveryAlgorithmIsRightInASubGroup) {
  run_ranks({3}, [](Communicator& comm) {
    Communicator reversed = comm.split(0, -comm.rank());
    try_every_way_in_allocations(reversed, 40'001);
  });
}

TEST(Allocations, ASumInAnyPartOfOneIsRightAndLeavesTheRestAlone) {
  for (const int size : {2, 3}) {
    run_ranks({size}, [](Communicator& comm) {
      constexpr std::size_t kRoom = 200'000;
      std::mt19937_64 shared(test_seed());
      std::mt19937_64 own(test_seed() + 1 + comm.rank());
      auto memory = comm.allocate<int>(2 * kRoom);
      for (int turn = 0; turn < 20; ++turn) {
        const std::size_t count = 1 + shared() % (kRoom / 2);
        const auto start = [&] { return own() % 2 == 0 ? 0 : own() % (kRoom - count); };
        const std::span out(&memory[start()], count);
        const std::span in = own() % 2 == 0 ? out : std::span(&memory[kRoom + start()], count);
        std::ranges::fill(memory, -1);
        std::iota(in.begin(), in.end(), comm.rank());
        std::vector<int> expected(memory.begin(), memory.end());
        for (int index = 0; index < std::ssize(out); ++index)
          expected[out.data() - memory.data() + index] =
              comm.size() * (2 * index + comm.size() - 1) / 2;
        comm.all_reduce(in, out);
        ASSERT_TRUE(std::ranges::equal(memory, expected)) << count << " elements";
      }
    });
  }
}

TEST(Allocations, APeerMayWriteOnlyPagesThatHoldNothingButTheOutput) {
  const auto arena = std::make_shared<shm::Arena>();
  const auto page = static_cast<std::size_t>(getpagesize());
  const shm::Mapping memory = arena->allocate(4 * page + 100);
  const auto may_write = [&](std::size_t from, std::size_t to, std::size_t output_from,
                             std::size_t output_to) {
    return arena
        ->offset_for_writer(memory.get() + from, to - from,
                            {memory.get() + output_from, memory.get() + output_to})
        .has_value();
  };
  EXPECT_TRUE(may_write(page + 8, 2 * page + 8, 8, 3 * page));
  EXPECT_FALSE(may_write(8, page, 8, 3 * page));
  EXPECT_FALSE(may_write(page, 2 * page + 8, 0, 2 * page + 8));
  EXPECT_TRUE(may_write(page, 4 * page + 100, 0, 4 * page + 100)) << "the rest is no one's";
  EXPECT_FALSE(may_write(page, 4 * page + 99, 0, 4 * page + 99));
}

TEST(Allocations, AreZeroAlignedAndApartWhateverWasFreedBefore) {
  for (const char* transport : {"shm", "tcp"}) {
    run_ranks({2, transport}, [](Communicator& comm) {
      std::mt19937_64 random(test_seed());
      std::array<Allocation<std::uint32_t>, 6> held;
      for (std::uint32_t turn = 0; turn < 60; ++turn) {
        const std::size_t count = 1 + random() % 20'000;
        auto& fresh = held[random() % held.size()] = comm.allocate<std::uint32_t>(count);
        ASSERT_EQ(reinterpret_cast<std::uintptr_t>(fresh.data()) % 4096, 0);
        ASSERT_EQ(std::ranges::count(fresh, 0), count);
        std::ranges::fill(fresh, turn + comm.rank());
        comm.all_reduce(fresh);
        EXPECT_EQ(fresh[0], 2 * turn + 1);
        for (const auto& each : held) {
          if (each.size() != 0) {
            ASSERT_EQ(std::ranges::count(each, each[0]), each.size());
          }
        }
      }
    });
  }
}

TEST(Allocations, OutliveTheirCommunicatorAndGiveTheirMemoryBack) {
  constexpr std::size_t kBytes = std::size_t{32} << 20;
  Processes processes;
  start_ranks(processes, {2}, [](Communicator& comm) {
    auto kept = comm.allocate<int>(1);
    kept[0] = 7;
    auto data = comm.allocate<std::byte>(kBytes);
    std::ranges::fill(data, std::byte{1});
    comm.broadcast(data);
    // The reader has mapped the root's pages as well as its own.
    EXPECT_GE(memory_kib("RssShmem"), static_cast<long>((1 + comm.rank()) * kBytes >> 10));
    comm.barrier();
    data = {};
    comm.barrier();
    EXPECT_LT(memory_kib("RssShmem"), 4096);
    comm = {};
    EXPECT_EQ(kept[0], 7);
  });
}

TEST(Allocations, AForkedChildThatFreesOneLeavesItsParentsAlone) {
  if (kSanitized) GTEST_SKIP() << "their allocators may be locked in the child of a busy process";
  run_ranks({1}, [](Communicator& comm) {
    auto data = comm.allocate<int>(1);
    data[0] = 7;
    const pid_t child = fork();
    if (child == 0) {
      data = {};
      _exit(0);
    }
    waitpid(child, nullptr, 0);
    EXPECT_EQ(data[0], 7);
  });
}

TEST(Allocations, TooMuchIsRefusedAndBreaksNothing) {
  Processes processes;
  start_ranks(processes, {2}, [](Communicator& comm) {
    expect_working(comm);
    EXPECT_EQ(comm.allocate<float>(0).size(), 0);
    for (const std::size_t count : {std::size_t{1} << 50, ~std::size_t{0}}) {
      expect_error(error_of([&] { void(comm.allocate<float>(count)); }), ErrorCode::unsupported, {},
                   {"more than this host's"});
    }
    const rlimit limit{4 << 20, 4 << 20};
    setrlimit(RLIMIT_FSIZE, &limit);
    expect_error(error_of([&] { void(comm.allocate<float>(2 << 20)); }), ErrorCode::unsupported, {},
                 {"ulimit -f"});
    expect_working(comm);
  });
}

TEST(Allocations, WhatASenderWritesAfterItsErrorIsInNoResult) {
  for (const bool reduces : {true, false}) {
    const Counter overwritten;
    const Counter failed;
    const JobSpec job{2, "late_reader"};
    Processes processes;
    for (int rank = 0; rank < job.size; ++rank) {
      processes.start([&] {
        std::atomic<bool> is_late = false;
        register_transport(job.transport, [&] {
          return with_probe(shm::make_shm_transport(),
                            {.on_lent = [&] { overwritten.wait_for(is_late ? 1 : 0); }});
        });
        Communicator comm = job.join(rank);
        auto data = comm.allocate<int>(2000);
        comm.barrier();
        is_late = rank == 0;
        const Error error = error_of([&] {
          const auto limit = rank == 0 ? job.timeout : 200ms;
          if (reduces) comm.reduce(data, data, {.timeout = limit});
          if (!reduces) comm.broadcast(data, {.root = 1, .algorithm = "direct", .timeout = limit});
        });
        EXPECT_EQ(error.code(), ErrorCode::timeout) << error.what();
        std::ranges::fill(data, 1);
        overwritten.add();
        failed.meet(2);
      });
    }
  }
}

}  // namespace
}  // namespace collectives::testing
