// Which path device memory takes, and what is refused.
#include <cstring>

#include "../../communicator/data.hpp"
#include "algorithms/catalogue.hpp"
#include "helpers.hpp"

namespace collectives::testing {
namespace {

using ::testing::HasSubstr;

void expect_path(Communicator& comm, bool fused, std::string_view transport) {
  expect_working_on_device(comm);
  EXPECT_EQ(comm.is_fused(), fused);
  EXPECT_EQ(comm.transport_to((comm.rank() + 1) % comm.size(), MemoryKind::device), transport);
}

TEST(Paths, FollowTheSettings) {
  run_ranks({3, "fused"}, [](Communicator& comm) {
    EXPECT_FALSE(comm.is_fused());
    expect_path(comm, true, "cuda_ipc");
    EXPECT_THAT(comm.transport_to((comm.rank() + 1) % 3), HasSubstr("shm"));
  });
  run_ranks({3, "cuda_ipc"}, [](Communicator& comm) { expect_path(comm, false, "cuda_ipc"); });
  run_ranks({3, "pinned"}, [](Communicator& comm) { expect_path(comm, true, "tcp"); });
  run_ranks({3, "partly_ipc"}, [](Communicator& comm) {
    expect_path(comm, true, comm.rank() == 0 ? "cuda_ipc" : "tcp");
    Communicator pair = comm.split(comm.rank() / 2, 0);
    expect_path(pair, true, pair.size() == 1 ? "self" : "cuda_ipc");
  });
}

TEST(Exit, LeavesTheRuntimeAloneOnceThatHasDestroyedItself) {
  Processes().start([] {
    static device::Memory memory;
    // As the thread does that frees what a destroyed graph has kept.
    std::atexit([] { std::thread([] { memory.reset(); }).join(); });
    memory = Gpu(0).device().allocate_pinned(8);
    std::exit(0);
  });
}

TEST(Paths, CountTheSameBytes) {
  for (const char* path : {"fused", "cuda_ipc", "pinned"}) {
    run_ranks({3, path}, [](Communicator& comm) {
      const OnDevice<float> one(300, 1);
      const OnDevice<float> other(600, 1);
      Batch batch = comm.batch();
      batch.all_reduce(one, {.algorithm = "one_shot"}).all_reduce(other, {.algorithm = "two_shot"});
      batch.run();
      const Counters counters = comm.counters();
      EXPECT_EQ(counters.operations.at("all_reduce").calls, 2);
      EXPECT_EQ(counters.bytes_to.at((comm.rank() + 1) % 3), 1200 + 2 * 800);
    });
  }
}

TEST(Paths, RanksThatShareAGpuAreFusedOnlyIfAllInsist) {
  for (const int insisting : {0, 1, 2}) {
    const JobSpec job{2, "fused"};
    Processes processes;
    for (const int rank : {0, 1}) {
      processes.start([&] {
        Options options = job.options(rank);
        options.device = 0;
        options.fused = rank < insisting ? "always" : "auto";
        const GpuUser user(0);
        Communicator comm = job.join(rank, options);
        expect_path(comm, insisting == 2, "cuda_ipc");
      });
    }
  }
}

TEST(Paths, WhereSharingFailsTheRanksGoThroughTheHostAndSayWhy) {
  NEEDS_STAND_IN();
  for (const auto& [fault, reason] : {std::pair{"hidden_peers", "do not see each other's GPU"},
                                      {"no_peer_access", "have no peer access"},
                                      {"no_export", "operation not permitted"},
                                      {"no_import", "operation not permitted"}}) {
    SCOPED_TRACE(fault);
    const JobSpec job{3, "fused"};
    Processes processes;
    for (const int rank : {0, 1, 2}) {
      processes.start([&] {
        if (rank == 2) setenv("STAND_IN_FAULT", fault, 1);
        std::string warnings;
        Options options = job.options(rank);
        options.log_level = LogLevel::warn;
        options.log = [&](LogLevel /*level*/, std::string_view line) { warnings += line; };
        const GpuUser user(rank);
        Communicator comm = job.join(rank, options);
        expect_path(comm, true, rank == 0 ? "cuda_ipc" : comm.transport_to((rank + 1) % 3));
        EXPECT_TRUE(rank != 2 || warnings.find(reason) != std::string::npos) << warnings;
      });
    }
  }
}

TEST(Paths, ABadArgumentIsRefusedAndTheCallNotMade) {
  run_ranks({2, "fused"}, [](Communicator& comm) {
    const OnDevice<int> values(8, 1);
    std::vector<int> host(8);
    const device::OwnStream other = gpu().device().make_stream();
    const Stream stream = gpu().stream();
    if (comm.rank() == 0) {
      expect_invalid([&] { comm.all_reduce(host, values); }, {"`in` and `out` must both"});
      expect_invalid([&] { comm.broadcast({host.data(), 8, MemoryKind::device}); },
                     {"`data` is said to be"});
      expect_error(error_of([&] { comm.all_reduce(host, {.stream = stream}); }),
                   ErrorCode::unsupported, {}, {"host memory"});
      expect_error(error_of([&] { comm.send(host, 1, {.stream = stream}); }),
                   ErrorCode::unsupported, {});
      expect_invalid([&] { comm.batch().all_reduce(values).all_reduce(host).run(); },
                     {"all be on host"});
      expect_invalid(
          [&] {
            comm.batch()
                .all_reduce(values, {.stream = stream})
                .barrier({.stream = other.get()})
                .run();
          },
          {"different streams"});
    }
    if (test_driver().device_count() > 1) {
      const device::Memory elsewhere = Gpu(comm.rank() + 1).device().allocate(32);
      const Buffer buffer{elsewhere.get(), 8, DataType::i32};
      expect_invalid([&] { comm.all_reduce(buffer); }, {"but this communicator uses device"});
      expect_invalid([&] { comm.all_reduce(Buffer(values), buffer); }, {"on one device"});
    }
    expect_working_on_device(comm);
  });
}

TEST(Paths, ABarePointerIsLookedUpInEveryRepeatedCall) {
  run_ranks({2, "fused"}, [](Communicator& comm) {
    const std::array in{1, 2};
    std::array<int, 2> out{};
    const OnDevice<int> values(2, 1);
    const Buffer on_device{Buffer(values).data(), 2, DataType::i32};
    for (int turn = 0; turn < 3; ++turn) comm.all_reduce({in.data(), 2}, {out.data(), 2});
    EXPECT_EQ(out, (std::array{2, 4}));
    expect_invalid([&] { comm.all_reduce({in.data(), 2}, on_device); }, {"must both be host"});
    expect_invalid([&] { comm.all_reduce(on_device, {out.data(), 2}); }, {"must both be host"});
  });
}

TEST(Paths, ADeviceThatIsNotThereIsNamed) {
  Processes processes;
  processes.start([] {
    test_driver();
    expect_invalid([] { Communicator::create({}, {.device = -2}); }, {"`device` is -2"});
    expect_invalid([] { Communicator::create({}, {.fused = "yes"}); }, {"auto, never or always"});
    Communicator comm = Communicator::create({}, {.device = 99});
    expect_invalid([&] { comm.barrier({.stream = nullptr}); }, {"`device` is 99"});
    expect_working(comm);
  });
}

using Bits = OnTransport;
ON_EVERY_TRANSPORT(Bits);

TEST_P(Bits, DeviceAndHostGiveTheSameBits) {
  run_ranks(job(5), [](Communicator& comm) {
    for (const DataType type : {DataType::f32, DataType::bf16, DataType::f16, DataType::f8e4m3}) {
      for (const algorithms::Algorithm& algorithm :
           algorithms::algorithms_for(Collective::all_reduce)) {
        const ReduceOptions options{.op = ReduceOp::avg, .scale = 0.3, .algorithm = algorithm.name};
        Elements on_host = Elements::input_of(comm.rank(), type, 777);
        Elements on_device = on_host;
        comm.all_reduce(on_host.buffer(), options);
        InJobMemory(comm).all_reduce(on_device.buffer(), options);
        EXPECT_EQ(std::memcmp(on_host.buffer().data(), on_device.buffer().data(),
                              on_host.buffer().bytes()),
                  0)
            << to_string(type) << " by " << algorithm.name;
      }
    }
  });
}

}  // namespace
}  // namespace collectives::testing
