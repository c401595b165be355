// A channel's worker and links, which two threads take turns to use: the *driver*, which is
// whichever thread calls the channel, and the progress thread.
//
// Each channel has a worker of its own. All senders on a host write to one queue of a worker, and
// one that dies halfway through blocks that queue for good; the next epoch needs a fresh one.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "link.hpp"
#include "log.hpp"
#include "notifier.hpp"

namespace collectives::ucx {

/// How often the progress thread checks whether a link set is still being driven.
inline constexpr std::chrono::milliseconds kTick{2};

/// What the progress thread is to sleep on.
struct PollSet {
  static constexpr std::chrono::milliseconds kForever = std::chrono::hours(1);

  std::vector<pollfd> events;
  std::chrono::milliseconds longest = kForever;
  bool owes_messages = false;
};

class LinkSet {
 public:
  LinkSet(Library& library, std::size_t members, Peer self, bool has_trials,
          Notifier& thread_notifier);
  LinkSet(const LinkSet&) = delete;
  LinkSet& operator=(const LinkSet&) = delete;
  ~LinkSet() { destroy_worker(); }

  // For the driver.

  [[nodiscard]] bool has_link(Peer peer) const { return links_[peer] != nullptr; }
  void add_link(Peer peer, Descriptor socket);

  template <typename Action>
  auto drive(Peer peer, const Action& action) {
    const Turn turn(mutex_);
    // Orders nothing: it only tells the progress thread not to bother.
    driven_.store(true, std::memory_order_relaxed);
    if (progress_thread_sleeps_ || failure_ || worker_->is_paused()) [[unlikely]] {
      take_over();
    }
    auto result = action(*links_[peer]);
    if (commons_.may_be_lending) settle_lenders();
    if (watched_.load(std::memory_order_relaxed)) [[unlikely]] {
      settle();
    }
    return result;
  }

  Progress send(Peer to, const Outgoing& message) {
    return drive(to, [&](Link& link) {
      // Its receiver may be waiting in such a send too, and so may a whole ring.
      if (!message.may_wait && link.waits_to_be_read()) {
        for (Link* any : open_links_) any->fetch_ahead();
      }
      return link.send(message);
    });
  }

  /// As Channel::watch(). Returns the fault, if the operation can never go on.
  std::string watch(Peer peer, Direction direction, Sleeper& sleeper);

  /// From its return, no buffer of a caller is touched.
  void close();

  // For the progress thread.

  /// Does what is due, and adds what to wait for. Returns false once there will be nothing more.
  bool progress(PollSet& poll_set);

 private:
  /// A thread's right to call UCX.
  class Turn {
   public:
    explicit Turn(std::mutex& mutex) : lock_(mutex) {}

   private:
    std::lock_guard<std::mutex> lock_;
    QuietLog quiet_;
  };

  static ucs_status_t on_message(void* link_set, const void* header, std::size_t header_bytes,
                                 void* data, std::size_t bytes,
                                 const ucp_am_recv_param_t* parameters);
  void take_over();
  bool catch_up();
  void settle();
  void settle_lenders();
  void finish_cancelling();
  void destroy_worker();

  std::mutex mutex_;
  LinkCommons commons_;  // Its buffers outlive the worker.
  Notifier& thread_notifier_;
  Notifier driver_notifier_;
  std::vector<std::unique_ptr<Link>> links_;  // By peer. Only the driver changes it.
  std::vector<Link*> open_links_;
  std::optional<Worker> worker_;
  std::exception_ptr failure_;  // Caught where it could not be thrown, and due to the driver.
  std::optional<Clock::time_point> closed_at_;
  bool progress_thread_sleeps_ = false;

  // The progress thread reads these without the mutex, as hints, and is notified when they matter.
  std::atomic<bool> driven_{false};
  std::atomic<bool> watched_{false};

  // The progress thread's own.
  int ticks_skipped_ = 0;
  int failed_arms_ = 0;
};

}  // namespace collectives::ucx
