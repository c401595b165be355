// What is hard for UCX in particular: being a guest in a program, and doing nothing unless called.
#include <collectives/transport.hpp>

#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <thread>

#include "support/ranks.hpp"
#include "support/ucx.hpp"

namespace collectives::testing {
namespace {

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < SIGRTMIN; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

/// The first messages of a link do not go through UCX.
void use_ucx(Communicator& comm) {
  std::vector<int> values(1 << 18, 1);
  comm.all_reduce(values);
  EXPECT_EQ(values.back(), comm.size());
}

constexpr const char* kExitSkipsWrappers =
    "an exit waits for ucx, but not for a test's wrapper of it";

using Ucx = OnTransport;
ON_UCX(Ucx);

TEST_P(Ucx, LeavesTheProgramsSignalHandlersInPlace) {
  const auto previous = std::signal(SIGHUP, [](int) {});
  const auto before = signal_handlers();
  run_ranks(job(2), [&](Communicator& comm) {
    use_ucx(comm);
    EXPECT_EQ(signal_handlers(), before);
  });
  std::signal(SIGHUP, previous);
}

TEST_P(Ucx, ItsThreadsTakeNoSignal) {
  run_ranks(job(2), [](Communicator& comm) {
    use_ucx(comm);
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      if (task.path().filename() == std::to_string(getpid())) continue;
      std::ifstream status(task.path() / "status");
      for (std::string line; std::getline(status, line);) {
        if (!line.starts_with("SigBlk:")) continue;
        EXPECT_NE(std::stoull(line.substr(7), nullptr, 16) & 1U << (SIGTERM - 1), 0U);
      }
    }
  });
}

TEST_P(Ucx, ADeviceThatIsMissingIsAnErrorAndNothingIsPrinted) {
  const ScratchDirectory directory;
  const auto output = directory.path() / "output";
  Processes().start([&] {
    const Options options = job(1).options(0);
    setenv("UCX_TLS", "tcp", 1);
    setenv("UCX_NET_DEVICES", "missing0", 1);
    const int saved = dup(STDOUT_FILENO);
    ASSERT_NE(std::freopen(output.c_str(), "w", stdout), nullptr);
    const auto statuses = probe_transports();
    std::fflush(stdout);
    dup2(saved, STDOUT_FILENO);

    const auto ucx = std::ranges::find(statuses, options.transport, &TransportStatus::name);
    ASSERT_NE(ucx, statuses.end());
    EXPECT_FALSE(ucx->traits);
    EXPECT_THAT(ucx->reason, ::testing::HasSubstr("UCX_NET_DEVICES"));
  });
  EXPECT_EQ(std::filesystem::file_size(output), 0U);
}

TEST_P(Ucx, WhatUcxLogsForTheProgramItselfIsPrinted) {
  const ScratchDirectory directory;
  const auto output = directory.path() / "output";
  run_ranks(job(1), [&](Communicator& /*comm*/) {
    using ReadConfig = int (*)(const char*, const char*, void**);
    void* const ucp = dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD);
    ASSERT_NE(ucp, nullptr);
    setenv("UCX_RNDV_THRESH", "nonsense", 1);
    ASSERT_NE(std::freopen(output.c_str(), "w", stdout), nullptr);
    void* config = nullptr;
    reinterpret_cast<ReadConfig>(dlsym(ucp, "ucp_config_read"))(nullptr, nullptr, &config);
  });
  std::string line;
  std::getline(std::ifstream(output), line);
  EXPECT_THAT(line, ::testing::HasSubstr("nonsense"));
}

TEST_P(Ucx, WhatARankHasSentArrivesAlthoughItExitsWithItsCommunicatorOpen) {
  if (GetParam() == "ucx_shm_far") GTEST_SKIP() << kExitSkipsWrappers;
  const Counter exiting;
  run_ranks(job(2), [&](Communicator& comm) {
    use_ucx(comm);
    std::vector<int> values(4096, comm.rank());
    // More than UCX's queues hold.
    constexpr int kMessages = 48;
    if (comm.rank() == 1) {
      comm.receive(values, 0);
      values.back() = 1;
      for (int message = 0; message < kMessages; ++message) comm.send(values, 0);
      exiting.add();
      std::exit(0);
    }
    comm.send(values, 1);
    exiting.wait_for(1);
    for (int message = 0; message < kMessages; ++message) comm.receive(values, 1);
    EXPECT_EQ(values.back(), 1);
  });
}

// They then wait in the sender's socket, which the receiver's greeting would reset once it is
// closed.
TEST_P(Ucx, WhatARankHasSentArrivesAlthoughItExitsBeforeTheLinkIsConnected) {
  if (GetParam() == "ucx_shm_far") GTEST_SKIP() << kExitSkipsWrappers;
  const Counter exiting;
  run_ranks(job(2), [&](Communicator& comm) {
    constexpr int kMessages = 24;
    std::vector<int> values(4096, comm.rank());
    if (comm.rank() == 1) {
      for (int message = 0; message < kMessages; ++message) comm.send(values, 0);
      exiting.add();
      std::exit(0);
    }
    exiting.wait_for(1);
    std::this_thread::sleep_for(100ms);
    for (int message = 0; message < kMessages; ++message) comm.receive(values, 1, {.timeout = 20s});
    EXPECT_EQ(values.back(), 1);
  });
}

TEST_P(Ucx, AShortSendFinishesBeforeItsReceiverUsesTheLink) {
  const Counter sent;
  run_ranks(job(2), [&](Communicator& comm) {
    std::array value{comm.rank() + 7};
    if (comm.rank() == 0) {
      comm.send(value, 1);
      sent.add();
    } else {
      sent.wait_for(1);
      comm.receive(value, 0);
    }
    EXPECT_EQ(value[0], 7);
    comm.barrier();
  });
}

TEST_P(Ucx, SendsArriveWhileTheirSenderMakesNoCall) {
  const Counter sent;
  const Counter received;
  run_ranks(job(2), [&](Communicator& comm) {
    constexpr int kMessages = 48;
    std::vector<int> values(4096);
    if (comm.rank() == 0) {
      comm.receive(values, 1);
      for (int message = 0; message < kMessages; ++message) {
        values.back() = message;
        comm.send(values, 1);
      }
      sent.add();
      return received.wait_for(1);
    }
    comm.send(values, 0);
    // More than UCX's queues hold, while this rank makes no call either.
    sent.wait_for(1);
    for (int message = 0; message < kMessages; ++message) {
      comm.receive(values, 0);
      EXPECT_EQ(values.back(), message);
    }
    received.add();
  });
}

TEST_P(Ucx, AForkedChildNeitherDisturbsItsParentNorHidesItsDeath) {
  const Counter forked;
  const Counter noticed;
  Processes processes;
  const auto ranks = start_ranks(processes, job(2), [&](Communicator& comm) {
    use_ucx(comm);
    if (comm.rank() == 1 && fork() == 0) {
      noticed.wait_for(1);
      _exit(0);
    }
    use_ucx(comm);
    forked.add();
    if (comm.rank() == 1) hang();
    expect_error(error_of([&] { use_ucx(comm); }), ErrorCode::peer_failed, {1});
    noticed.add();
  });
  forked.wait_for(2);
  processes.kill(ranks[1]);
}

TEST_P(Ucx, GroupsThatHaveEndedLeaveNoDescriptors) {
  run_ranks(job(2), [](Communicator& comm) {
    use_ucx(comm);
    const int before = open_descriptors();
    for (int round = 0; round < 5; ++round) {
      Communicator group = comm.split(0, 0);
      use_ucx(group);
    }
    // A worker has more than that, and UCX may have been still connecting at the first count.
    wait_until([&] { return open_descriptors() <= before + 4; });
    comm.barrier();
  });
}

}  // namespace
}  // namespace collectives::testing
