#include "link_set.hpp"

#include <algorithm>
#include <cstring>
#include <thread>

namespace collectives::ucx {
namespace {

// A driver reads no socket while messages flow, so now and then the progress thread does.
constexpr int kMostTicksSkipped = 32;

// Bounds the time for which the progress thread holds the mutex.
constexpr int kMostProgressCalls = 256;

// Nothing announces room in a peer's shared-memory queue. It comes soon, or the peer is not
// running.
constexpr int kEagerAttempts = 64;

// For a peer that is frozen or cut off, and so never answers a goodbye.
constexpr std::chrono::seconds kLongestLinger{10};

// Cancelling needs no peer, but waits for the device and for UCX's own thread.
constexpr std::chrono::seconds kLongestCancelling{5};

// One to end a flush that has nothing before it, and the others to release its endpoint.
constexpr int kCallsForFlushes = 4;

}  // namespace

LinkSet::LinkSet(Library& library, std::size_t members, Peer self, bool has_trials,
                 Notifier& thread_notifier)
    : commons_{library, self, has_trials}, thread_notifier_(thread_notifier), links_(members) {
  worker_.emplace(library.context_for(members), on_message, this);
}

void LinkSet::add_link(Peer peer, Descriptor socket) {
  const Turn turn(mutex_);
  links_[peer] = std::make_unique<Link>(*worker_, commons_, std::move(socket));
  open_links_.push_back(links_[peer].get());
  take_over();
}

ucs_status_t LinkSet::on_message(void* link_set, const void* header, std::size_t header_bytes,
                                 void* data, std::size_t bytes,
                                 const ucp_am_recv_param_t* parameters) {
  LinkSet& self = *static_cast<LinkSet*>(link_set);
  Header head;
  if (header_bytes != sizeof head) return UCS_OK;
  std::memcpy(&head, header, sizeof head);
  if (head.from >= self.links_.size() || !self.links_[head.from]) return UCS_OK;

  const auto has = [&](std::uint64_t flag) { return (parameters->recv_attr & flag) != 0; };
  const Payload payload = has(UCP_AM_RECV_ATTR_FLAG_RNDV)   ? Payload::remote
                          : has(UCP_AM_RECV_ATTR_FLAG_DATA) ? Payload::kept
                                                            : Payload::passing;
  try {
    return self.links_[head.from]->take(head, data, bytes, payload) ? UCS_INPROGRESS : UCS_OK;
  } catch (...) {
    self.failure_ = std::current_exception();
    return UCS_OK;
  }
}

// What the driver is about to start may need calls that no event will ask for.
void LinkSet::take_over() {
  if (std::exchange(progress_thread_sleeps_, false)) thread_notifier_.notify();
  for (Link* link : open_links_) {
    if (link->expects_hello()) link->progress_socket();
  }
  if (failure_) std::rethrow_exception(failure_);
}

std::string LinkSet::watch(Peer peer, Direction direction, Sleeper& sleeper) {
  const Turn turn(mutex_);
  links_[peer]->progress_socket();
  worker_->progress();
  links_[peer]->settle();
  if (!watched_.exchange(true, std::memory_order_relaxed)) {
    commons_.may_unblock = false;
    driver_notifier_.silence();
    thread_notifier_.notify();
  }
  sleeper.until_readable(driver_notifier_.fd());
  return links_[peer]->fault(direction);
}

void LinkSet::settle() {
  for (Link* link : open_links_) link->settle();
  if (commons_.may_unblock && watched_.exchange(false, std::memory_order_relaxed))
    driver_notifier_.notify();
}

// Their receivers wait for a confirmation, while the driver may be busy with other peers.
void LinkSet::settle_lenders() {
  if (!worker_->has_moved()) return;
  commons_.may_be_lending = false;
  for (Link* link : open_links_) {
    if (!link->is_lending()) continue;
    link->settle();
    commons_.may_be_lending |= link->is_lending();
  }
}

void LinkSet::close() {
  const Turn turn(mutex_);
  closed_at_ = Clock::now();
  driven_.store(false, std::memory_order_relaxed);
  for (Link* link : open_links_) link->close();
  const auto holds_memory = [&] {
    return std::ranges::any_of(open_links_, &Link::holds_callers_memory);
  };
  if (holds_memory()) finish_cancelling();
  if (holds_memory()) destroy_worker();
  thread_notifier_.notify();
}

bool LinkSet::progress(PollSet& poll_set) {
  const auto wait_at_most = [&](auto time) { poll_set.longest = std::min(poll_set.longest, time); };
  const bool is_driven = driven_.exchange(false, std::memory_order_relaxed) &&
                         !watched_.load(std::memory_order_relaxed);
  if (is_driven) wait_at_most(kTick);
  if (is_driven && ++ticks_skipped_ < kMostTicksSkipped) return true;
  ticks_skipped_ = 0;

  const Turn turn(mutex_);
  if (!worker_) return false;
  const bool moved = catch_up();
  if (closed_at_) {
    if (std::ranges::none_of(open_links_, &Link::awaits_answer) ||
        Clock::now() > *closed_at_ + kLongestLinger) {
      destroy_worker();
      return false;
    }
    poll_set.owes_messages |= std::ranges::any_of(open_links_, &Link::may_owe_messages);
    wait_at_most(std::chrono::milliseconds(kLongestLinger) / 10);
  }
  if (is_driven) return true;

  for (const Link* link : open_links_) poll_set.events.push_back(link->socket_events());
  progress_thread_sleeps_ = true;
  if (worker_->is_paused()) return true;
  if (moved) failed_arms_ = 0;
  if (worker_->arm()) {
    poll_set.events.push_back({worker_->fd(), POLLIN, 0});
    failed_arms_ = 0;
  } else {
    failed_arms_ = std::min(failed_arms_ + 1, kEagerAttempts);
    wait_at_most(failed_arms_ < kEagerAttempts ? 0 * kTick : kTick);
  }
  return true;
}

bool LinkSet::catch_up() {
  int calls = 0;
  try {
    for (Link* link : open_links_) link->progress_socket();
    while (calls < kMostProgressCalls && worker_->progress()) ++calls;
    settle();
  } catch (...) {
    failure_ = std::current_exception();
  }
  if (failure_) driver_notifier_.notify();
  return calls != 0;
}

// A buffer must come back now, and UCX aborts if a worker goes with a transfer under way. That
// includes the flush which it queues behind the reads of an endpoint that fails or closes.
void LinkSet::finish_cancelling() {
  const auto is_cancelling = [&] { return std::ranges::any_of(open_links_, &Link::is_cancelling); };
  if (worker_->is_paused() && !is_cancelling() &&
      std::ranges::none_of(open_links_, &Link::has_failed_to_read)) {
    return;
  }
  const Clock::time_point deadline = Clock::now() + kLongestCancelling;
  for (int calls_left = kCallsForFlushes; calls_left > 0 && Clock::now() < deadline;) {
    const bool moved = worker_->progress_despite_pause();
    settle();
    if (!is_cancelling()) {
      --calls_left;
    } else if (!moved) {
      std::this_thread::yield();
    }
  }
}

void LinkSet::destroy_worker() {
  if (!worker_) return;
  const QuietLog quiet;
  for (Link* link : open_links_) link->disconnect();
  finish_cancelling();
  for (Link* link : open_links_) link->abandon();
  worker_.reset();
}

}  // namespace collectives::ucx
