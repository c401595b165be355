// What needs the two RDMA devices of scripts/rdma-guest, which can't reach each other.
#include <collectives/transport.hpp>

#include <linux/capability.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <mutex>

#include "support/ranks.hpp"
#include "support/ucx.hpp"

namespace collectives::testing {
namespace {

using ::testing::HasSubstr;

class UcxOnVerbs : public OnTransport {
 protected:
  using Body = std::function<void(Communicator&, const std::function<std::string()>& log)>;

  /// Two ranks under `auto`, which can't have shm, as if they were on two hosts.
  static void run_automatic(const std::function<void(int rank)>& prepare, const Body& body) {
    const JobSpec spec = job(2);
    Processes processes;
    for (int rank = 0; rank < spec.size; ++rank) {
      processes.start([&] {
        Options options = spec.options(rank);
        unsetenv("UCX_TLS");
        const rlimit small_files{65536, 65536};
        setrlimit(RLIMIT_FSIZE, &small_files);
        prepare(rank);
        std::mutex mutex;
        std::string log;
        options.transport = "auto";
        options.log = [&](LogLevel /*level*/, std::string_view line) {
          const std::lock_guard lock(mutex);
          log.append(line) += '\n';
        };
        Communicator comm = spec.join(rank, options);
        body(comm, [&] {
          const std::lock_guard lock(mutex);
          return log;
        });
      });
    }
  }

  static void expect_tcp_because(const std::string& reason,
                                 const std::function<void(int rank)>& prepare) {
    run_automatic(prepare, [&](Communicator& comm, const auto& log) {
      expect_working(comm);
      EXPECT_EQ(comm.transport_to(1 - comm.rank()), "tcp");
      if (comm.rank() == 0) return;
      EXPECT_THAT(log(), HasSubstr(reason));
      const std::vector<TransportStatus> statuses = probe_transports();
      const auto ucx = std::ranges::find(statuses, "ucx", &TransportStatus::name);
      EXPECT_THAT(ucx->reason, HasSubstr(reason));
    });
  }

  static void call_until_all_have_logged(Communicator& comm,
                                         const std::function<std::string()>& log,
                                         const std::string& words) {
    wait_until([&] {
      std::array count{log().find(words) != std::string::npos ? 1 : 0};
      comm.all_reduce(count);
      return count[0] == comm.size();
    });
  }

  /// Over both ranks, and on rxe0.
  static long packets_of_a_long_call(Communicator& comm) {
    const auto packets = [] {
      long count = 0;
      std::ifstream("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts") >> count;
      return count;
    };
    std::ofstream("/sys/class/infiniband/rxe0/ports/1/hw_counters/lifespan") << 0;
    const long before = packets();
    comm.barrier();
    std::vector<int> values(1 << 18, 1);
    comm.all_reduce(values);
    EXPECT_EQ(std::ranges::count(values, 2), std::ssize(values));
    return packets() - before;
  }
};

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(UcxOnVerbs);
INSTANTIATE_TEST_SUITE_P(Over, UcxOnVerbs,
                         ::testing::ValuesIn(tests_ucx_on_verbs() ? ucx_fabrics()
                                                                  : std::vector<std::string>()),
                         [](const auto& test) { return test.param; });

TEST_P(UcxOnVerbs, AutoMovesAPairToRdma) {
  run_automatic([](int /*rank*/) {},
                [](Communicator& comm, const auto& log) {
                  call_until_all_have_logged(comm, log, "moves to ucx");
                  EXPECT_EQ(comm.transport_to(1 - comm.rank()), "ucx");
                  EXPECT_GT(packets_of_a_long_call(comm), 256);
                });
}

TEST_P(UcxOnVerbs, AutoKeepsAPairOnTcpWhoseDevicesCannotReachEachOther) {
  run_automatic([](int rank) { setenv("UCX_NET_DEVICES", rank == 0 ? "rxe0:1" : "rxe1:1", 1); },
                [](Communicator& comm, const auto& log) {
                  call_until_all_have_logged(comm, log, "stays on tcp, since RDMA does not work");
                  EXPECT_EQ(comm.transport_to(1 - comm.rank()), "tcp");
                  EXPECT_LT(packets_of_a_long_call(comm), 100);
                });
}

TEST_P(UcxOnVerbs, AutoTakesTcpInAContainerWithoutTheDevices) {
  expect_tcp_because("/dev/infiniband", [](int rank) {
    if (rank == 0) return;
    ASSERT_EQ(unshare(CLONE_NEWNS), 0);
    ASSERT_EQ(mount(nullptr, "/dev", nullptr, MS_PRIVATE, nullptr), 0);
    ASSERT_EQ(mount("none", "/dev/infiniband", "tmpfs", 0, nullptr), 0);
  });
}

TEST_P(UcxOnVerbs, AutoTakesTcpWhereLittleMemoryMayBeLocked) {
  expect_tcp_because("ulimit -l", [](int rank) {
    if (rank == 0) return;
    const rlimit little{8 << 20, 8 << 20};
    setrlimit(RLIMIT_MEMLOCK, &little);
    // The limit does not bind a process with root's capabilities.
    __user_cap_header_struct self{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, 2> none{};
    ASSERT_EQ(syscall(SYS_capset, &self, none.data()), 0);
  });
}

TEST_P(UcxOnVerbs, AutoTakesTcpWhereNoPortIsUp) {
  ASSERT_EQ(std::system("ip link set fabric0 down && ip link set fabric1 down"), 0);
  expect_tcp_because("no RDMA port is active", [](int /*rank*/) {});
  ASSERT_EQ(std::system("ip link set fabric0 up && ip link set fabric1 up"), 0);
}

TEST_P(UcxOnVerbs, ALinkThatCannotBeMadeIsAnErrorWhereUcxIsNamed) {
  const JobSpec spec = job(2);
  Processes processes;
  for (int rank = 0; rank < spec.size; ++rank) {
    processes.start([&] {
      const Options options = spec.options(rank);
      setenv("UCX_NET_DEVICES", rank == 0 ? "rxe0:1" : "rxe1:1", 1);
      setenv("UCX_UD_TIMEOUT", "2s", 1);
      Communicator comm = spec.join(rank, options);
      std::vector<int> values(1 << 18);
      EXPECT_THAT([&] { comm.all_reduce(values); },
                  ::testing::ThrowsMessage<Error>(HasSubstr("UCX could not")));
    });
  }
}

TEST_P(UcxOnVerbs, TheTcpOfUcxKeepsToTheInterface) {
  const JobSpec spec = job(2);
  Processes processes;
  for (int rank = 0; rank < spec.size; ++rank) {
    processes.start([&] {
      const Options options = spec.options(rank);
      setenv("UCX_TLS", "tcp", 1);
      unsetenv("UCX_NET_DEVICES");
      Communicator comm = spec.join(rank, options);
      std::vector<int> values(1 << 16);
      comm.all_reduce(values);
      for (int fd = 0; fd < 1024; ++fd) {
        sockaddr_in address{};
        socklen_t length = sizeof address;
        getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length);
        if (address.sin_family != AF_INET) continue;
        EXPECT_EQ(ntohl(address.sin_addr.s_addr), INADDR_LOOPBACK);
      }
      comm.barrier();
    });
  }
}

}  // namespace
}  // namespace collectives::testing
