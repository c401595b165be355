// The control thread opens and closes sockets, and writes the log. None of that may wait for what
// holds up another thread.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>
#include <latch>
#include <thread>

#include "base/forking.hpp"
#include "base/log.hpp"
#include "support/processes.hpp"

namespace collectives::testing {
namespace {

bool ends_soon(const std::future<void>& work) {
  return work.wait_for(std::chrono::seconds(30)) == std::future_status::ready;
}

TEST(Unshared, AFileThatIsSlowToOpenHoldsUpNoOtherDescriptor) {
  std::latch has_begun(1);
  std::latch may_end(1);
  const std::jthread slow([&] {
    open_unshared([&] {
      has_begun.count_down();
      may_end.wait();
      return eventfd(0, 0);
    });
  });
  has_begun.wait();
  const auto other = std::async([] { open_unshared([] { return eventfd(0, 0); }); });
  EXPECT_TRUE(ends_soon(other));
  may_end.count_down();
}

TEST(Unshared, AForkWaitsForADescriptorThatIsBeingOpened) {
  const pid_t forker = gettid();
  std::promise<int> opened;
  std::latch is_forking(1);
  auto slow = std::async([&] {
    return open_unshared([&] {
      const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
      opened.set_value(fd);
      is_forking.wait();
      wait_until_asleep(forker);
      return fd;
    });
  });
  const int fd = opened.get_future().get();
  is_forking.count_down();
  const pid_t child = fork();
  if (child == 0) {
    int type = 0;
    socklen_t bytes = sizeof type;
    // At _exit(), ThreadSanitizer would find the parent's thread unjoined.
    syscall(SYS_exit_group, getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &bytes) == 0 ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0) << "the child has its parent's socket";
  EXPECT_EQ(slow.get().get(), fd);
}

TEST(Logs, AThreadThatMustNotWaitDropsALineOnlyWhileStandardErrorIsFull) {
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Descriptor reader(ends[0]);
  const Descriptor writer(ends[1]);
  const Descriptor saved(dup(STDERR_FILENO));
  std::string text(fcntl(writer.get(), F_GETPIPE_SZ), '.');
  ASSERT_EQ(write(writer.get(), text.data(), text.size()), std::ssize(text));
  const auto log = [](const char* line) {
    return std::async([line] {
      Log::never_wait_on_this_thread();
      Log(LogLevel::warn, {}, 3).write(LogLevel::warn, line);
    });
  };

  dup2(writer.get(), STDERR_FILENO);
  const auto dropped = log("dropped");
  EXPECT_TRUE(ends_soon(dropped));
  EXPECT_EQ(read(reader.get(), text.data(), text.size()), std::ssize(text));
  log("written").wait();
  dup2(saved.get(), STDERR_FILENO);
  text.resize(read(reader.get(), text.data(), text.size()));
  EXPECT_EQ(text, "collectives[3]: written\n");
}

}  // namespace
}  // namespace collectives::testing
