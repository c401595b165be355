// The program of the cluster's tests. It checks every result, and prints a line for each event.
//
//   member once            two start-ups, with a call in each
//   member large STOP      one two-level all-reduce of 64 MiB; then stays until STOP exists
//   member train STOP MS   an elastic job, with a heartbeat_timeout of MS, until the same
//   member protect STOP MS [STEPS]   the same with replacement; it ends with a digest of its state
//   member steady STOP MS POLICY [COUNT]   calls of many kinds and sizes, or all-reduces of COUNT;
//                          it admits newcomers, and takes the loss of a member for an error
//   member letters GONE    rank 0 sends and exits; rank 1 receives once GONE exists
//
// A trainer dies as the library logs a line that starts with $DIE_AT.
#include <collectives/collectives.hpp>
#include <collectives/protected_state.hpp>

#include <array>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <thread>
#include <vector>

namespace {

using namespace collectives;
using namespace std::chrono_literals;

// In one write, since a launcher may join the output of several ranks.
void say(const std::string& line) { std::cout << line + "\n" << std::flush; }

/// Each member's term depends on its id and its step, so a stale or a missing one shows.
void reduce_and_check(Communicator& comm, std::int64_t step, std::size_t count,
                      const ReduceOptions& options = {}) {
  std::vector<std::int64_t> values(count);
  std::iota(values.begin(), values.end(), step + (std::int64_t{1} << (20 + comm.id() % 40)));
  const Outcome outcome = comm.all_reduce(values, options);
  // The one that left may or may not have contributed.
  if (outcome.contributors != comm.size()) return;
  std::int64_t expected = 0;
  for (const MemberId id : comm.members()) expected += step + (std::int64_t{1} << (20 + id % 40));
  for (const std::int64_t value : values) {
    if (value != expected) throw std::logic_error("wrong result in step " + std::to_string(step));
    expected += comm.size();
  }
}

void meet_once() {
  std::string line;
  for (int start_up = 0; start_up < 2; ++start_up) {
    auto comm = Communicator::from_environment({.timeout = 90s, .heartbeat_timeout = 60s});
    reduce_and_check(comm, start_up, 200'000);
    line = "rank " + std::to_string(comm.rank()) + " of " + std::to_string(comm.size()) + " by";
    for (int peer = 0; peer < comm.size(); ++peer) {
      line += " " + std::string(peer == comm.rank() ? "-" : comm.transport_to(peer));
    }
  }
  say(line);
}

void reduce_large(const std::filesystem::path& stop_file) {
  auto comm = Communicator::from_environment({.timeout = 90s, .heartbeat_timeout = 60s});
  reduce_and_check(comm, 0, (std::size_t{64} << 20) / sizeof(std::int64_t),
                   {.algorithm = "two_level"});
  say("reduced");
  while (!std::filesystem::exists(stop_file)) std::this_thread::sleep_for(20ms);
}

void train(Communicator& comm, const std::filesystem::path& stop_file) {
  std::array<std::int64_t, 1> step{};
  for (comm.admit(step);; comm.admit(step)) {
    reduce_and_check(comm, step[0], step[0] % 4 == 0 ? 20'000 : 8);
    say("step " + std::to_string(step[0]++) + " id " + std::to_string(comm.id()) + " size " +
        std::to_string(comm.size()));
    std::array<int, 1> stop{std::filesystem::exists(stop_file) ? 1 : 0};
    comm.all_reduce(stop, {.op = ReduceOp::max});
    if (stop[0] != 0) return;
    std::this_thread::sleep_for(20ms);
  }
}

void train_through_partitions(const std::string& stop_file, std::chrono::milliseconds heartbeat) {
  Options options{.on_failure = OnFailure::shrink, .timeout = 120s, .heartbeat_timeout = heartbeat};
  if (const char* words = std::getenv("DIE_AT")) {
    options.log = [words](LogLevel, std::string_view line) {
      if (line.starts_with(words)) std::raise(SIGKILL);
    };
  }
  auto comm = Communicator::from_environment(options);
  while (true) {
    try {
      return train(comm, stop_file);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::no_quorum && error.code() != ErrorCode::evicted) throw;
      say((error.code() == ErrorCode::no_quorum ? "no_quorum: " : "evicted: ") +
          std::string(error.what()));
      comm.rejoin();
    }
  }
}

/// The sums depend on their order, and every step's input on all the steps before.
void train_protected(const std::string& stop_file, std::chrono::milliseconds heartbeat,
                     std::int64_t steps) {
  auto comm = Communicator::from_environment(
      {.on_failure = OnFailure::replace, .timeout = 120s, .heartbeat_timeout = heartbeat});
  std::vector<float> shard(50'000);
  std::iota(shard.begin(), shard.end(), 1000 * comm.rank());
  std::array<std::int64_t, 1> steps_done{};
  ProtectedState state(comm);
  state.add("shard", shard);
  state.add_replicated("steps", steps_done, comm);
  state.run(steps, [&](std::int64_t step) {
    std::vector<float> sums = shard;
    comm.all_reduce(sums);
    for (std::size_t at = 0; at < shard.size(); ++at) {
      shard[at] = std::fmod(shard[at] / 3 + sums[at] * static_cast<float>(comm.rank() + 1), 977.F);
    }
    steps_done[0] = step + 1;
    say("step " + std::to_string(step) + " id " + std::to_string(comm.id()) + " size " +
        std::to_string(comm.size()));
    std::array<int, 1> stop{std::filesystem::exists(stop_file) ? 1 : 0};
    comm.all_reduce(stop, {.op = ReduceOp::max});
    if (stop[0] != 0) state.stop();
    if (steps == INT64_MAX) std::this_thread::sleep_for(20ms);
  });
  const std::string_view bits(reinterpret_cast<const char*>(shard.data()), 4 * shard.size());
  say("rank " + std::to_string(comm.rank()) + " after " + std::to_string(steps_done[0]) + " has " +
      std::to_string(std::hash<std::string_view>()(bits)));
}

OnFailure policy_named(const std::string& name) {
  return name == "raise" ? OnFailure::raise : OnFailure::shrink;
}

/// For a capture to look for.
std::vector<char> marked_text(std::size_t bytes) {
  constexpr std::string_view kMark = "TOP SECRET WEIGHTS ";
  std::vector<char> text(bytes);
  for (std::size_t at = 0; at < bytes; ++at) text[at] = kMark[at % kMark.size()];
  return text;
}

void pass_around_and_check(Communicator& comm, std::int64_t step, std::size_t count) {
  const int previous = (comm.rank() + comm.size() - 1) % comm.size();
  std::vector<std::int64_t> sent(count);
  std::vector<std::int64_t> received(count);
  std::iota(sent.begin(), sent.end(), 1000 * step + comm.rank());
  Request sending = comm.send_async(sent, (comm.rank() + 1) % comm.size());
  comm.receive(received, previous);
  sending.wait();
  std::iota(sent.begin(), sent.end(), 1000 * step + previous);
  if (received != sent) throw std::logic_error("wrong message in step " + std::to_string(step));
}

void run_steadily(const std::string& stop_file, std::chrono::milliseconds heartbeat,
                  OnFailure policy, std::optional<std::size_t> count) {
  auto comm = Communicator::from_environment(
      {.on_failure = policy, .timeout = 120s, .heartbeat_timeout = heartbeat});
  const std::vector<char> expected = marked_text(std::size_t{1} << 20);
  std::vector<char> weights = comm.size() == 0 ? std::vector<char>(expected.size()) : expected;
  std::array<std::int64_t, 1> step{};
  for (int size = 0;; ++step[0]) {
    comm.admit({Buffer(step), Buffer(std::as_writable_bytes(std::span(weights)))});
    if (weights != expected) throw std::logic_error("the state is wrong");
    constexpr std::array<std::size_t, 5> kCounts{1, 300, 5'000, 40'000, 100'000};
    reduce_and_check(comm, step[0], count.value_or(kCounts[step[0] % 5]));
    if (!count) {
      pass_around_and_check(comm, step[0], kCounts[step[0] % 4]);
      comm.broadcast(std::as_writable_bytes(std::span(weights).first(10'000)),
                     {.root = static_cast<int>(step[0] % comm.size())});
    }
    if (comm.size() < std::exchange(size, comm.size())) {
      throw std::logic_error("a member was lost: " + comm.last_change().reason);
    }
    say("step " + std::to_string(step[0]) + " id " + std::to_string(comm.id()) + " size " +
        std::to_string(size));
    std::array<int, 1> stop{std::filesystem::exists(stop_file) ? 1 : 0};
    comm.all_reduce(stop, {.op = ReduceOp::max});
    if (stop[0] != 0) return;
    std::this_thread::sleep_for(10ms);
  }
}

void post_letters(const std::filesystem::path& gone_file) {
  auto comm = Communicator::from_environment({.timeout = 30s});
  const std::vector<char> expected = marked_text(10'000);
  while (comm.rank() == 1 && !std::filesystem::exists(gone_file)) std::this_thread::sleep_for(20ms);
  for (int letter = 0; letter < 100; ++letter) {
    std::vector<char> text = comm.rank() == 0 ? expected : std::vector<char>(expected.size());
    const std::span bytes = std::as_writable_bytes(std::span(text));
    comm.rank() == 0 ? comm.send(bytes, 1) : comm.receive(bytes, 0);
    if (text != expected) throw std::logic_error("a letter is wrong");
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    if (arguments.at(0) == "once") {
      meet_once();
    } else if (arguments.at(0) == "large") {
      reduce_large(arguments.at(1));
    } else if (arguments.at(0) == "letters") {
      post_letters(arguments.at(1));
    } else if (arguments.at(0) == "steady") {
      run_steadily(arguments.at(1), std::chrono::milliseconds(std::stoi(arguments.at(2))),
                   policy_named(arguments.at(3)),
                   arguments.size() > 4 ? std::optional(std::stoul(arguments[4])) : std::nullopt);
    } else if (arguments.at(0) == "protect") {
      train_protected(arguments.at(1), std::chrono::milliseconds(std::stoi(arguments.at(2))),
                      arguments.size() > 3 ? std::stoll(arguments[3]) : INT64_MAX);
    } else {
      train_through_partitions(arguments.at(1),
                               std::chrono::milliseconds(std::stoi(arguments.at(2))));
    }
    return 0;
  } catch (const std::exception& error) {
    say(std::string("error: ") + error.what());
    return 1;
  }
}
