#include "base/forking.hpp"

#include <collectives/standard_streams.hpp>

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <set>
#include <thread>

#include "base/fail.hpp"

namespace collectives {
namespace {

/// One for the process, as its table of descriptors is. The mutex is never held while a file is
/// opened or closed, since a file system that hangs would then stop the control thread too.
struct Unshared {
  std::mutex mutex;
  std::set<int> descriptors;
  int in_transit = 0;  ///< Those being opened or closed, which are open but not in the set.
};

Unshared& unshared();

void lock_for_fork() {
  for (unshared().mutex.lock(); unshared().in_transit != 0; unshared().mutex.lock()) {
    unshared().mutex.unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void cut_off_child() {
  // The numbers stay taken, since the child's copies of their owners may yet close them.
  if (const std::set<int>& descriptors = unshared().descriptors; !descriptors.empty()) {
    close(*descriptors.begin());  // The parent may have had no descriptor to spare.
    const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (const int fd : descriptors) dup3(nothing, fd, O_CLOEXEC);
    if (!descriptors.contains(nothing)) close(nothing);
  }
  ++ForkGuard::forks();
  unshared().mutex.unlock();
}

Unshared& unshared() {
  // Never destroyed: a static communicator closes its sockets after other statics have gone.
  static Unshared* const instance = [] {
    pthread_atfork(lock_for_fork, [] { unshared().mutex.unlock(); }, cut_off_child);
    return new Unshared;
  }();
  return *instance;
}

/// Holds back forks for as long as it lives.
class InTransit {
 public:
  InTransit() { add(1); }
  InTransit(const InTransit&) = delete;
  InTransit& operator=(const InTransit&) = delete;
  ~InTransit() { add(-1); }

 private:
  static void add(int count) {
    const int error = errno;
    const std::lock_guard lock(unshared().mutex);
    unshared().in_transit += count;
    errno = error;
  }
};

}  // namespace

Descriptor open_unshared(const std::function<int()>& open) {
  const InTransit in_transit;
  Descriptor descriptor = open_descriptor(open);
  if (descriptor) {
    const std::lock_guard lock(unshared().mutex);
    unshared().descriptors.insert(descriptor.get());
  }
  return descriptor;
}

void ForkGuard::refuse_child() {
  fail(ErrorCode::invalid_argument, "a forked child cannot use its parent's communicator.");
}

Descriptor::~Descriptor() {
  if (fd_ < 0) return;
  std::unique_lock lock(unshared().mutex);
  const bool was_unshared = unshared().descriptors.erase(fd_) != 0;
  if (was_unshared) ++unshared().in_transit;
  lock.unlock();
  close(fd_);
  if (!was_unshared) return;
  lock.lock();
  --unshared().in_transit;
}

}  // namespace collectives
