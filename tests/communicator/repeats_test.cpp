// Small calls that are made again, and so take the short way.
#include <numeric>
#include <random>
#include <thread>

#include "shm/shm.hpp"
#include "support/probe.hpp"
#include "support/ranks.hpp"

namespace collectives::testing {
namespace {

class Repeats : public OnTransport {};

/// Where a call's buffers begin, in bytes. The last kinds are refused.
enum class Layout { apart, in_place, overlapping, misaligned, null };

struct SmallCall {
  int collective;
  std::size_t block;
  int root;
  ReduceOp op;
  double scale;
  Layout layout;
  std::optional<MemoryKind> memory;
};

/// Returns the error, if any. A call with a time-out of its own is checked and planned each time.
std::string make_small_call(Communicator& comm, const SmallCall& call, std::byte* memory,
                            std::optional<std::chrono::milliseconds> timeout) {
  const std::size_t whole = call.block * comm.size();
  const std::size_t in_count = call.collective == 2 ? call.block : whole;
  const std::size_t out_count = call.collective == 1 ? call.block : whole;
  const std::size_t own = call.block * comm.rank() * sizeof(float);
  std::byte* from = memory + (in_count < out_count ? own : 0);
  std::byte* to = memory + (out_count < in_count ? own : 0);
  if (call.layout == Layout::apart) to = memory + whole * sizeof(float);
  if (call.layout == Layout::overlapping) to += sizeof(float);
  if (call.layout == Layout::misaligned) to = memory + whole * sizeof(float) + 1;
  if (call.layout == Layout::null) to = nullptr;
  const ConstBuffer in(from, in_count, DataType::f32, call.memory);
  const Buffer out(to, out_count, DataType::f32, call.memory);
  const ReduceOptions reduction{.op = call.op, .scale = call.scale, .timeout = timeout};
  try {
    if (call.collective == 0) comm.all_reduce(in, out, reduction);
    if (call.collective == 1) comm.reduce_scatter(in, out, reduction);
    if (call.collective == 2) comm.all_gather(in, out, {.timeout = timeout});
    if (call.collective == 3) comm.all_to_all(in, out, {.timeout = timeout});
    if (call.collective == 4) comm.broadcast(out, {.root = call.root, .timeout = timeout});
    if (call.collective == 5) comm.barrier({.timeout = timeout});
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

void expect_the_same_counts(const Counters& one, const Counters& other) {
  EXPECT_EQ(one.bytes_to, other.bytes_to);
  ASSERT_EQ(one.operations.size(), other.operations.size());
  for (const auto& [name, counted] : one.operations) {
    EXPECT_EQ(counted.calls, other.operations.at(name).calls) << name;
    EXPECT_EQ(counted.bytes_sent, other.operations.at(name).bytes_sent) << name;
  }
}

TEST_P(Repeats, HaveTheResultsErrorsAndCountsOfCallsThatAreCheckedAnew) {
  for (const JobSpec& spec : {job(2), elastic_job(3)}) {
    run_ranks(spec, [](Communicator& world) {
      Communicator repeating = world.split(0, 0);
      Communicator checking = world.split(0, 0);
      std::mt19937_64 random(test_seed());
      for (int turn = 0; turn < 600; ++turn) {
        const auto pick = [&](int choices) { return static_cast<int>(random() % choices); };
        const SmallCall call{pick(6),
                             2 + 20UL * pick(2),
                             pick(world.size() + 1),
                             std::array{ReduceOp::sum, ReduceOp::avg, ReduceOp::max}[pick(3)],
                             pick(4) == 0 ? 2.0 : 1.0,
                             static_cast<Layout>(pick(4) == 0 ? 2 + pick(3) : pick(2)),
                             pick(2) == 0 ? std::optional(MemoryKind::host) : std::nullopt};
        // Now and then a rank is later than the short way waits for.
        if (pick(50) == world.rank()) std::this_thread::sleep_for(2ms);

        std::vector<float> got(200);
        std::iota(got.begin(), got.end(), static_cast<float>(turn + 1000 * world.rank()));
        std::vector<float> expected = got;
        const std::size_t start = pick(8);
        const auto bytes_of = [&](std::vector<float>& floats) {
          return reinterpret_cast<std::byte*>(&floats[start]);
        };
        ASSERT_EQ(make_small_call(repeating, call, bytes_of(got), {}),
                  make_small_call(checking, call, bytes_of(expected), 2min));
        ASSERT_EQ(got, expected) << "call " << turn;
      }
      expect_the_same_counts(repeating.counters(), checking.counters());
    });
  }
}

TEST_P(Repeats, OfDifferentCallsAreAMismatch) {
  run_ranks(job(2), [](Communicator& comm) {
    std::array<int, 2> data{};
    for (int turn = 0; turn < 3; ++turn) {
      comm.all_reduce(data);
      comm.all_reduce(data, {.op = ReduceOp::max});
    }
    const ReduceOp op = comm.rank() == 0 ? ReduceOp::sum : ReduceOp::max;
    const Error error = error_of([&] { comm.all_reduce(data, {.op = op}); });
    EXPECT_EQ(error.code(), ErrorCode::mismatch);
    EXPECT_NE(std::string(error.what()).find("all_reduce #7"), std::string::npos) << error.what();
  });
}

TEST_P(Repeats, DoNotTakeAnUnknownTypeForAKnownOne) {
  run_ranks(job(1), [](Communicator& comm) {
    float value = 0;
    const auto buffer = [&](int type) {
      return Buffer(&value, 1, static_cast<DataType>(type), MemoryKind::host);
    };
    comm.all_reduce(buffer(1), {.op = ReduceOp::avg});
    // In a key, its ninth bit would land where that call has its reduction.
    expect_invalid([&] { comm.all_reduce(buffer(0x101)); }, {"no DataType"});
  });
}

ON_EVERY_TRANSPORT(Repeats);

// As in MPI, where a send may not finish until its receiver has run.
TEST(RepeatedSends, OneThatTakesTimeDoesNotHoldUpTheNext) {
  const JobSpec job{3, "slow_sends"};
  Processes processes;
  for (int rank = 0; rank < job.size; ++rank) {
    processes.start([&] {
      bool is_slow = false;
      std::optional<Peer> first;
      int retries = 0;
      const auto on_send = [&](Peer peer) -> std::optional<Progress> {
        if (!is_slow) return {};
        if (!first) {
          first = peer;
          return Progress::advanced;
        }
        if (peer == first) {
          ++retries;
          return Progress::blocked;
        }
        is_slow = false;
        return {};
      };
      register_transport(job.transport, [&] {
        return with_probe(shm::make_shm_transport(), {.on_send = on_send});
      });
      Communicator comm = job.join(rank);
      for (int turn = 0; turn < 6; ++turn) {
        const std::array in{turn + rank, turn + rank, turn + rank};
        std::array<int, 3> out{};
        is_slow = turn >= 3;
        first.reset();
        comm.all_to_all(in, out);
        EXPECT_EQ(out, (std::array{turn, turn + 1, turn + 2}));
      }
      EXPECT_TRUE(first);
      // Only in the first slow call, as it leaves the short way.
      EXPECT_LE(retries, 1);
    });
  }
}

}  // namespace
}  // namespace collectives::testing
