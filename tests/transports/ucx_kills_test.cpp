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

/// Runs a job whose victim dies `delay` after entering `fatal_call`. If that call has ended by
/// then, the victim dies at once, and the result is how long the call took.
std::optional<Seconds> run_with_kill(const JobSpec& job, int victim, std::size_t fatal_call,
                                     Seconds delay) {
  const Shared<std::atomic<double>> seconds_taken;
  Processes processes;
  const std::vector<pid_t> ranks = start_ranks(processes, job, [&](Communicator& comm) {
    std::size_t call = 0;
    if (comm.id() == victim) {
      while (call < fatal_call) make_call(comm, call++);
      const auto start = std::chrono::steady_clock::now();
      die_after(delay);
      make_call(comm, call);
      *seconds_taken = Seconds(std::chrono::steady_clock::now() - start).count();
      std::raise(SIGKILL);
    }
    while (comm.size() == job.size) make_call(comm, call++);
    make_call(comm, 1);
    EXPECT_EQ(comm.size(), job.size - 1);
  });
  processes.expect_killed(ranks[victim]);
  processes.wait_all();
  return *seconds_taken == 0 ? std::nullopt : std::optional(Seconds(*seconds_taken));
}

using UcxKills = OnTransport;
ON_UCX(UcxKills);

TEST_P(UcxKills, NoDeathInTheFirstCallsTakesASurvivorWithIt) {
  const int wanted =
      bootstrap::parse_integer(bootstrap::process_environment("UCX_KILLS").value_or(""), 1, 1 << 20)
          .value_or(10);
  std::mt19937_64 random(test_seed());
  std::array<int, kCounts.size()> kills{};
  std::array<Seconds, kCounts.size()> longest_delays{};
  longest_delays.fill(Seconds(0.02));
  int late_kills = 0;
  for (int done = 0; done < wanted && !HasFailure();) {
    const std::size_t call = done % kCounts.size();
    const int victim = static_cast<int>(random() % 3);
    const Seconds delay = longest_delays[call] * std::uniform_real_distribution()(random);
    SCOPED_TRACE(::testing::Message() << "rank " << victim << " dies " << delay.count()
                                      << " s into call " << call << ", TEST_SEED=" << test_seed());
    // The delays follow the length of the call, on whatever machine.
    if (const auto taken = run_with_kill(elastic_job(3), victim, call, delay)) {
      longest_delays[call] = *taken;
      ++late_kills;
    } else {
      longest_delays[call] *= 1.2;
      ++kills[call];
      ++done;
    }
  }
  std::cout << "Kills in each call: " << ::testing::PrintToString(kills) << ", and " << late_kills
            << " between calls\n";
}

}  // namespace
}  // namespace collectives::testing
