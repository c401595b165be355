// Jobs with a tuning.
#include <collectives/collectives.h>

#include <fstream>
#include <random>

#include "support/gpu.hpp"
#include "support/probe.hpp"
#include "support/ranks.hpp"
#include "tcp/tcp.hpp"
#include "texts.hpp"

namespace collectives::testing {
namespace {

class TunedJob : public ::testing::Test {
 protected:
  std::string write(const std::string& name, const std::string& text) {
    std::string path = folder_.path() / name;
    std::ofstream(path) << text;
    return path;
  }

  /// On that link it makes every all-reduce take `algorithm`, whether or not ranks are crowded.
  std::string favouring(const std::string& algorithm,
                        const std::string& kind = "tcp within_host host",
                        const std::string& more = "") {
    const std::string group = more + "all_reduce " + algorithm + " 0 0.001\n";
    return write(algorithm, tuning_text(link_lines(kind) + "group 2 uncrowded\n" + group +
                                        "group 3 crowded\n" + group));
  }

  /// One rank for each file.
  static void run_with(const JobSpec& job, const std::vector<std::string>& files,
                       const std::function<void(const std::function<Communicator()>& join)>& body) {
    Processes processes;
    for (int rank = 0; rank < job.size; ++rank) {
      processes.start([&] {
        std::optional<GpuUser> user;
        if (job.is_on_device()) user.emplace(rank);
        Options options = job.options(rank);
        options.tuning = files[rank];
        body([&] { return job.join(rank, options); });
      });
    }
  }

  /// Ranks that run different algorithms get an error, so one names it and the others select.
  static void expect_selected(Communicator& comm, Buffer data, std::string_view algorithm) {
    EXPECT_NO_THROW(comm.all_reduce(data, {.algorithm = comm.rank() == 0 ? algorithm : ""}));
  }

 private:
  ScratchDirectory folder_;
};

TEST_F(TunedJob, SelectionFollowsItInSubgroupsAndAfterShrinking) {
  run_with({4, "tcp"}, std::vector(4, favouring("ring")), [](const auto& join) {
    Communicator comm = join();
    std::vector<float> data(100);
    expect_selected(comm, data, "ring");
    Communicator pair = comm.split(comm.rank() / 2, 0);
    expect_selected(pair, data, "ring");
    comm.barrier();
    if (comm.rank() == 3) return;
    EXPECT_THROW(comm.barrier(), Error);
    comm.shrink();
    EXPECT_EQ(comm.size(), 3);
    expect_selected(comm, data, "ring");
  });
}

TEST_F(TunedJob, MessagesHaveItsChunkSize) {
  const std::string file = favouring("one_shot", "watched within_host host", "chunk_bytes 2048\n");
  run_with({2, "watched"}, {file, file}, [](const auto& join) {
    std::size_t largest = 0;
    const Probe probe{.on_message = [&](Direction, Peer, std::size_t bytes) {
      largest = std::max(largest, bytes);
    }};
    register_transport("watched", [&] { return with_probe(tcp::make_tcp_transport(), probe); });
    std::vector<int> data(10'000, 1);
    join().all_reduce(data);
    EXPECT_EQ(data, std::vector(10'000, 2));
    EXPECT_EQ(largest, 2048U);
  });
}

TEST_F(TunedJob, ReproducibleResultsDoNotDependOnIt) {
  SCOPED_TRACE("TEST_SEED=" + std::to_string(test_seed()));
  const auto input_of = [](int rank) {
    std::mt19937_64 random(test_seed() + rank);
    std::vector<float> values(5000);
    for (float& value : values) value = std::normal_distribution<float>()(random);
    return values;
  };
  std::vector<float> expected = input_of(0);
  for (const int rank : {1, 2})
    std::ranges::transform(expected, input_of(rank), expected.begin(), std::plus());

  for (const std::string algorithm : {"ring", "two_shot", "gather_broadcast"}) {
    const std::string file = favouring(algorithm, "tcp within_host host", "chunk_bytes 1024\n");
    run_with({3, "tcp"}, std::vector(3, file), [&](const auto& join) {
      Communicator comm = join();
      std::vector<float> data = input_of(comm.rank());
      comm.all_reduce(data, {.reproducible = true});
      EXPECT_EQ(data, expected) << algorithm;
    });
  }
}

TEST_F(TunedJob, DeviceBuffersFollowIt) {
  NEEDS_DEVICES();
  const auto expect_on = [](const std::string& path, const std::string& file,
                            const char* algorithm) {
    run_with({2, path}, {file, file}, [&](const auto& join) {
      Communicator comm = join();
      const OnDevice<float> data(100, 1);
      comm.all_reduce(data);
      expect_selected(comm, data, algorithm);
    });
  };
  expect_on("cuda_ipc", favouring("ring", "cuda_ipc within_host device"), "ring");
  expect_on("pinned", favouring("ring", "tcp within_host device"), "ring");
  expect_on("fused", write("fused", tuning_text("fused all_reduce 2 8\n")), "two_shot");
}

TEST_F(TunedJob, FoundersThatDifferAllFailAndSayWho) {
  const std::string ring = favouring("ring");
  const std::string other = favouring("two_shot");
  for (const std::string& odd : {other, std::string()}) {
    run_with({3, "tcp"}, {ring, ring, odd}, [&](const auto& join) {
      expect_error(
          error_of([&] { join(); }), ErrorCode::bootstrap, {0, 2},
          {"COLLECTIVES_TUNING", "rank 0 (", ring, "rank 2 (", odd.empty() ? "has none" : odd});
    });
  }
}

TEST_F(TunedJob, CopiesUnderOtherNamesAgree) {
  run_with({2, "tcp"},
           {write("here", tuning_text("fused broadcast 2 8\n")),
            write("there", "# a copy\r\n" + tuning_text("fused  broadcast 2 8\r\n"))},
           [](const auto& join) {
             Communicator comm = join();
             expect_working(comm);
           });
}

TEST_F(TunedJob, ANewcomerThatDiffersIsTurnedAwayAndOneThatAgreesGetsIn) {
  const JobSpec job{2, "tcp"};
  const std::string ring = favouring("ring");
  const std::string other = favouring("two_shot");
  const auto carry_on = [](Communicator& comm) {
    std::vector<float> state(100);
    while (comm.size() < 3) comm.admit(state);
    expect_selected(comm, state, "ring");
  };
  const Counter founded;
  Processes newcomer;
  newcomer.start([&] {
    const auto start = [&](const std::string& file) {
      Options options = job.options(0);
      options.tuning = file;
      Communicator comm = Communicator::create(
          {.rendezvous = job.rendezvous, .secret = "test", .join = true}, options);
      carry_on(comm);
    };
    founded.wait_for(2);
    expect_error(error_of([&] { start(other); }), ErrorCode::bootstrap, {}, {ring, other});
    expect_error(error_of([&] { start(""); }), ErrorCode::bootstrap, {}, {ring, "has none"});
    start(ring);
  });
  run_with(job, {ring, ring}, [&](const auto& join) {
    Communicator comm = join();
    founded.add();
    carry_on(comm);
  });
}

// Release 0.1.0 could write this, since shm had a window of that size.
TEST_F(TunedJob, AChunkBeyondTheTransportsWindowIsCutToIt) {
  const std::string file = favouring("ring", "shm within_host host", "chunk_bytes 524288\n");
  run_with({.size = 2}, {file, file}, [](const auto& join) {
    Communicator comm = join();
    std::vector<int> ones(1 << 19, 1);
    comm.all_reduce(ones);
    EXPECT_EQ(std::ranges::count(ones, 2), ones.size());
  });
}

TEST_F(TunedJob, TheVariableIsReadByFromEnvironmentAloneAndTheOptionOverridesIt) {
  const std::string damaged = write("damaged", "collectives-tuning 1\n");
  const std::string sound = favouring("ring");
  Processes().start([&] {
    setenv("COLLECTIVES_TUNING", damaged.c_str(), 1);
    expect_invalid([] { Communicator::from_environment(); }, {"COLLECTIVES_TUNING", damaged});
    EXPECT_EQ(Communicator::create({}).size(), 1);

    coll_options options = COLL_OPTIONS_INIT;
    options.tuning = sound.c_str();
    coll_comm* comm = nullptr;
    EXPECT_EQ(coll_from_environment(&options, &comm), COLL_SUCCESS) << coll_last_error();
    coll_destroy(comm);
  });
}

}  // namespace
}  // namespace collectives::testing
