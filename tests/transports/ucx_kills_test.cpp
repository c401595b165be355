// A rank is killed in one of a job's first calls, while UCX's endpoints connect. UCX_KILLS sets how
// many are.
#include <csignal>
#include <ctime>
#include <random>

#include "bootstrap/environment.hpp"
#include "support/ranks.hpp"
#include "support/ucx.hpp"

namespace collectives::testing {
namespace {

using Seconds = std::chrono::duration<double>;

// By call: through the socket, then in every manner that UCX is given a message.
constexpr std::array<std::size_t, 5> kCounts{1, 100'000, 9'000, 300, 100'000};

/// The kernel sends the signal, so it finds this process anywhere.
void die_after(Seconds delay) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  const long nanoseconds = 1 + std::lround(delay.count() * 1e9);
  const itimerspec when{{}, {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000}};
  timer_settime(timer, 0, &when, nullptr);
}

void make_call(Communicator& comm, std::size_t call) {
  std::vector<int> values(kCounts[call % kCounts.size()], 1 << comm.id());
  comm.all_reduce(values);
  int sum = 0;
  for (const MemberId member : comm.members()) sum += 1 << member;
  EXPECT_EQ(std::ranges::count(values, sum), std::ssize(values)) << "in call " << call;
}

/// What the victims have found, so that the delays follow the calls on whatever machine.
struct CallTimes {
  std::array<Seconds, kCounts.size()> by_call{};
  std::size_t calls_ended = 0;  ///< In the last victim.
};

/// The victim dies `delay` after entering `fatal_call`, or else right after that call.
void run_with_kill(const JobSpec& job, int victim, std::size_t fatal_call, Seconds delay,
                   CallTimes& times) {
  times.calls_ended = 0;
  Processes processes;
  const std::vector<pid_t> ranks = start_ranks(processes, job, [&](Communicator& comm) {
    if (comm.id() == victim) {
      for (std::size_t call = 0; call <= fatal_call; ++call) {
        const auto start = std::chrono::steady_clock::now();
        if (call == fatal_call) die_after(delay);
        make_call(comm, call);
        times.by_call[times.calls_ended++] = std::chrono::steady_clock::now() - start;
      }
      std::raise(SIGKILL);
    }
    for (std::size_t call = 0; comm.size() == job.size; ++call) make_call(comm, call);
    make_call(comm, 1);
    EXPECT_EQ(comm.size(), job.size - 1);
  });
  processes.expect_killed(ranks[victim]);
}

using UcxKills = OnTransport;
ON_UCX(UcxKills);

TEST_P(UcxKills, NoDeathInTheFirstCallsTakesASurvivorWithIt) {
  const int wanted =
      bootstrap::parse_integer(bootstrap::process_environment("UCX_KILLS").value_or(""), 1, 1 << 20)
          .value_or(10);
  std::mt19937_64 random(test_seed());
  std::array<int, kCounts.size()> kills{};
  const Shared<CallTimes> times;
  run_with_kill(elastic_job(2), 0, kCounts.size() - 1, 1h, *times);
  int late_kills = 1;
  for (int done = 0; done < wanted && !HasFailure();) {
    const std::size_t call = done % kCounts.size();
    // In the guest, a third rank more than doubles the cost.
    const int size = tests_ucx_on_verbs() && random() % 4 != 0 ? 2 : 3;
    const int victim = static_cast<int>(random() % size);
    const Seconds delay = times->by_call[call] * std::uniform_real_distribution()(random);
    SCOPED_TRACE(::testing::Message()
                 << "rank " << victim << " of " << size << " dies " << delay.count()
                 << " s into call " << call << ", TEST_SEED=" << test_seed());
    run_with_kill(elastic_job(size), victim, call, delay, *times);
    if (times->calls_ended > call) {
      ++late_kills;
    } else {
      times->by_call[call] *= 1.1;  // Or else only the shortest calls would be measured.
      ++kills[call];
      ++done;
    }
  }
  std::cout << "Kills in each call: " << ::testing::PrintToString(kills) << ", and " << late_kills
            << " between calls\n";
}

}  // namespace
}  // namespace collectives::testing
