// Owners for UCP's handles. One thread at a time may use a worker and all that belongs to it.
#pragma once

#include <ucp/api/ucp.h>

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace collectives::ucx {

inline constexpr unsigned kActiveMessageId = 1;

class Worker {
 public:
  /// `on_message` gets `receiver` and each active message, from within progress().
  Worker(ucp_context_h context, ucp_am_recv_callback_t on_message, void* receiver);

  [[nodiscard]] ucp_worker_h get() const { return handle_.get(); }
  [[nodiscard]] const std::vector<std::byte>& address() const { return address_; }

  /// Returns whether anything happened.
  bool progress() { return !is_paused() && progress_despite_pause(); }
  bool progress_despite_pause() {
    const bool moved = ucp_worker_progress(get()) != 0;
    has_moved_ |= moved;
    return moved;
  }

  /// Whether anything has happened since this was last asked.
  bool has_moved() { return std::exchange(has_moved_, false); }

  /// Until each pause() has had its resume(), progress() does nothing.
  void pause() { ++pauses_; }
  void resume() { --pauses_; }
  [[nodiscard]] bool is_paused() const { return pauses_ != 0; }

  /// Makes the next event show on fd(). Fails while UCX has work that no event would announce.
  bool arm() { return ucp_worker_arm(get()) == UCS_OK; }
  [[nodiscard]] int fd() const { return fd_; }

 private:
  std::unique_ptr<ucp_worker, decltype(&ucp_worker_destroy)> handle_{nullptr, ucp_worker_destroy};
  std::vector<std::byte> address_;
  int fd_ = -1;
  int pauses_ = 0;
  bool has_moved_ = false;
};

/// An operation that may be under way. Dropping it does not stop it.
class Operation {
 public:
  /// Takes what a non-blocking call of UCP returned.
  void start(ucs_status_ptr_t result) {
    if (UCS_PTR_IS_PTR(result)) {
      request_.reset(result);
      status_ = UCS_OK;
    } else {
      status_ = UCS_PTR_STATUS(result);
    }
  }

  /// Returns whether it has ended since the last poll().
  bool poll() {
    if (!request_) return false;
    const ucs_status_t status = ucp_request_check_status(request_.get());
    if (status == UCS_INPROGRESS) return false;
    status_ = status;
    request_.reset();
    return true;
  }

  [[nodiscard]] bool is_under_way() const { return request_ != nullptr; }

  /// UCS_OK until it has ended.
  [[nodiscard]] ucs_status_t status() const { return status_; }

  [[nodiscard]] bool has_succeeded() const { return !request_ && status_ == UCS_OK; }

  void drop() { request_.reset(); }

 private:
  std::unique_ptr<void, decltype(&ucp_request_free)> request_{nullptr, ucp_request_free};
  ucs_status_t status_ = UCS_OK;
};

}  // namespace collectives::ucx
