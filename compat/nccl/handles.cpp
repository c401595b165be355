#include "handles.hpp"

#include <pthread.h>

#include <cstdlib>

namespace collectives::nccl {
namespace {

using namespace std::chrono_literals;

// A send does not block its stream, so a program may exit long before the receive is posted. All
// else that the program has waited for ends within moments.
constexpr auto kExitWaitForSends = 10min;
constexpr auto kExitWaitForOthers = 1s;

struct Handles {
  /// A forked child has none of a communicator's threads, so there its handle is stale.
  Handles() {
    pthread_atfork([] { lasting<Handles>().mutex.lock(); },
                   [] { lasting<Handles>().mutex.unlock(); },
                   [] {
                     auto& handles = lasting<Handles>();
                     handles.inherited.merge(handles.open);
                     handles.mutex.unlock();
                   });
  }

  std::mutex mutex;
  std::map<Handle, std::shared_ptr<Comm>> open;
  std::map<Handle, std::shared_ptr<Comm>> inherited;
  std::uintptr_t made = 0;
};

/// The library takes an exit with a request pending for a death.
void flush_all(int status, void* /*argument*/) {
  auto& handles = lasting<Handles>();
  if ((status & 0xff) != 0) return;
  std::unique_lock lock(handles.mutex);
  const auto open = handles.open;
  lock.unlock();
  const auto await_all = [&](DeviceGroup::Awaited awaited, auto longest) {
    const Deadline deadline = std::chrono::steady_clock::now() + longest;
    for (const auto& [handle, comm] : open) comm->await(awaited, deadline);
  };
  await_all(DeviceGroup::Awaited::sends, kExitWaitForSends);
  await_all(DeviceGroup::Awaited::all, kExitWaitForOthers);
}

}  // namespace

Handle publish(std::shared_ptr<Comm> comm, Handle& place) {
  auto& handles = lasting<Handles>();
  const std::lock_guard lock(handles.mutex);
  const auto handle = reinterpret_cast<Handle>(++handles.made);
  handles.open.emplace(handle, std::move(comm));
  std::atomic_ref(place).store(handle, std::memory_order_release);
  return handle;
}

std::shared_ptr<Comm> find_comm(Handle handle) {
  if (handle == nullptr) fail(Result::invalid_argument, "`comm` is null.");
  auto& handles = lasting<Handles>();
  const std::lock_guard lock(handles.mutex);
  const auto found = handles.open.find(handle);
  if (handles.inherited.contains(handle))
    fail(Result::invalid_usage, "a forked child cannot use its parent's communicator.");
  if (found == handles.open.end()) {
    fail(Result::invalid_argument,
         "`comm` has been destroyed or aborted, or is not one of this layer's communicators.");
  }
  return found->second;
}

std::shared_ptr<Comm> withdraw(Handle handle) {
  auto& handles = lasting<Handles>();
  const std::lock_guard lock(handles.mutex);
  auto entry = handles.open.extract(handle);
  return entry ? std::move(entry.mapped()) : nullptr;
}

void flush_at_exit() {
  static constinit std::once_flag once;
  std::call_once(once, [] { on_exit(flush_all, nullptr); });
}

}  // namespace collectives::nccl
