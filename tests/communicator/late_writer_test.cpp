// A rank that is stopped while it writes a sum into its peers' allocated buffers.
#include <sys/mman.h>

#include <csignal>

#include "support/ranks.hpp"

namespace collectives::testing {
namespace {

constexpr int kRanks = 3;
constexpr std::size_t kBlock = std::size_t{16} << 10;
constexpr std::size_t kWhole = kRanks * kBlock;
constexpr std::size_t kWritersBlock = kWhole - kBlock;
constexpr std::size_t kTrapElements = kBlock / 2;  // The second half of that block.
constexpr int kMark = -7;

int* trapped_elements = nullptr;

/// The process stops when it first reads them, and goes on there after SIGCONT.
void stop_at(int* elements) {
  trapped_elements = elements;
  mprotect(elements, kTrapElements * sizeof(int), PROT_NONE);
  std::signal(SIGSEGV, [](int) {
    // NOLINTNEXTLINE(bugprone-signal-handler)
    mprotect(trapped_elements, kTrapElements * sizeof(int), PROT_READ);
    raise(SIGSTOP);
  });
}

void stop_while_writing(Communicator& comm) {
  auto in = comm.allocate<int>(kWhole);
  std::vector<int> out(kWhole);
  std::ranges::fill(in, 1);
  stop_at(&in[kWhole - kTrapElements]);
  error_of([&] { comm.all_reduce(in, out, {.algorithm = "two_shot"}); });
}

/// Returns the output.
Allocation<int> lose_the_writer(Communicator& comm) {
  const std::vector<int> in(kWhole, 1);
  auto out = comm.allocate<int>(kWhole);
  const auto call = [&] { comm.all_reduce(in, out, {.algorithm = "two_shot"}); };
  if (comm.options().on_failure == OnFailure::shrink) {
    call();
    EXPECT_EQ(std::ranges::count(out, kRanks - 1), kWhole);
  } else {
    EXPECT_EQ(error_of(call).code(), ErrorCode::peer_failed);
    EXPECT_EQ(out[kWritersBlock], kRanks) << "the writer had begun, with no message";
    EXPECT_EQ(out[kWhole - 1], 0);
  }
  return out;
}

class LateWriter : public ::testing::TestWithParam<OnFailure> {};

TEST_P(LateWriter, ChangesNothingWhenItWakes) {
  if (ranks_are_threads()) GTEST_SKIP() << "ThreadSanitizer has a SIGSEGV handler of its own";
  const Counter marked;
  const Counter woken;
  Processes processes;
  const JobSpec job{.size = kRanks, .on_failure = GetParam(), .heartbeat_timeout = 2s};
  const std::vector<pid_t> ranks = start_ranks(processes, job, [&](Communicator& comm) {
    expect_working(comm);
    if (comm.rank() == kRanks - 1) {
      stop_while_writing(comm);
      return woken.add();
    }
    auto out = lose_the_writer(comm);
    if (comm.rank() == 1) {
      // The next allocation must not get the pages that the writer has.
      out = {};
      out = comm.allocate<int>(kWhole);
    }
    std::ranges::fill(out, kMark);
    marked.add();
    woken.wait_for(1);
    EXPECT_EQ(std::ranges::count(out, kMark), kWhole);
    if (GetParam() != OnFailure::shrink) return;
    comm.all_reduce(out);
    EXPECT_EQ(std::ranges::count(out, 2 * kMark), kWhole);
  });
  wait_until_stopped(ranks.back());
  marked.wait_for(kRanks - 1);
  kill(ranks.back(), SIGCONT);
}

std::string name_of_policy(const ::testing::TestParamInfo<OnFailure>& test) {
  return std::array{"raise", "shrink", "replace"}[static_cast<int>(test.param)];
}

INSTANTIATE_TEST_SUITE_P(Under, LateWriter,
                         ::testing::Values(OnFailure::raise, OnFailure::shrink, OnFailure::replace),
                         name_of_policy);

}  // namespace
}  // namespace collectives::testing
