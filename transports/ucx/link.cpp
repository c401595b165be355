#include "link.hpp"

#include <sys/random.h>

#include <cerrno>

#include "log.hpp"

namespace collectives::ucx {
namespace {

// With the headers, this fills one of UCX's segments on a network. UCX would cut a longer eager
// message into several, and allocate memory in which to join them.
constexpr std::size_t kNetworkSegmentBytes = std::size_t{8} << 10;

// From this size, saving a copy is worth the confirmation that a message in place needs.
constexpr std::size_t kInPlaceBytes = std::size_t{128} << 10;

constexpr std::size_t kTrialBytes = std::size_t{128} << 10;
constexpr std::chrono::seconds kTrialTime{10};

constexpr const char* kWasReset =
    "the network reset or damaged its socket before UCX had taken over";

std::uint64_t random_key() {
  std::uint64_t key = 0;
  if (getrandom(&key, sizeof key, 0) < 0) throw system_error("draw a random key", errno);
  return key;
}

}  // namespace

Link::Link(Worker& worker, LinkCommons& commons, Descriptor socket)
    : worker_(worker),
      commons_(commons),
      oob_(std::move(socket)),
      key_(random_key()),
      sent_(commons.buffers),
      received_(worker.get(), commons.buffers) {
  oob_.write({.kind = Frame::Kind::ready});
}

Progress Link::send(const Outgoing& message) {
  const bool starts = !sending_;
  if (starts && !start_send(message)) return Progress::blocked;
  const Progress unfinished = starts ? Progress::advanced : Progress::blocked;

  if (sending_ == Manner::by_socket) {
    oob_.flush();
    if (!oob_.is_flushed()) return unfinished;
  } else if (sending_ == Manner::in_place && message.lasts) {
    commons_.may_be_lending = true;
  } else {
    if (!sent_.is_last_done()) worker_.progress();
    settle();
    if (!sent_.is_last_done()) return unfinished;
  }
  sending_.reset();
  return Progress::done;
}

bool Link::start_send(const Outgoing& message) {
  const auto [stamp, bytes] = message.envelope;
  if (endpoint_ == nullptr) progress_socket();
  const bool may_free_staging = bytes > kNetworkSegmentBytes && sent_.finished() != sent_.started();
  if (!is_connected() || !sent_.has_room(bytes) || may_free_staging) {
    worker_.progress();
    settle();
  }
  send_needs_endpoint_ = !is_connected() && (bytes > kLongestFrameBytes || oob_.was_reset());
  if (!is_usable() || !sent_.has_room(bytes) || send_needs_endpoint_) return false;

  const Manner manner = manner_for(message);
  Header header;
  if (manner == Manner::by_socket) {
    oob_.write({.kind = Frame::Kind::message, .number = by_socket_++, .word = stamp},
               {message.data, bytes});
  } else {
    header = make_header(
        manner == Manner::in_place ? Header::Kind::in_place : Header::Kind::message, stamp);
  }
  sent_.start(endpoint_, header, message.data, bytes, manner);
  sending_ = manner;
  return true;
}

Manner Link::manner_for(const Outgoing& message) const {
  if (!is_connected()) return Manner::by_socket;
  const Library& library = commons_.library;
  const std::size_t bytes = message.envelope.bytes;
  const bool shares_memory = shares_kernel_ && library.has_shared_memory();
  if (bytes <= (shares_memory ? kSegmentPayloadBytes : kNetworkSegmentBytes)) return Manner::eager;
  // Such a peer could read a copy after it has been freed, so a copy too would need confirming.
  if (shares_kernel_ && library.has_cross_memory()) return Manner::in_place;
  return bytes >= kInPlaceBytes && (message.lasts || message.may_wait) ? Manner::in_place
                                                                       : Manner::staged;
}

Progress Link::flush() {
  if (!is_lending()) return Progress::done;
  worker_.progress();
  settle();
  return is_lending() ? Progress::blocked : Progress::done;
}

Header Link::make_header(Header::Kind kind, std::uint64_t stamp) {
  report_is_due_ = false;
  unreported_messages_ = unreported_bytes_ = 0;
  return {.key = peers_key_,
          .number = sent_.started(),
          .released = received_.released(),
          .stamp = stamp,
          .from = static_cast<std::uint32_t>(commons_.self),
          .kind = kind,
          .unfinished = static_cast<std::uint8_t>(sent_.started() - sent_.finished()),
          .by_socket = by_socket_};
}

void Link::send_report() {
  report_is_due_ = true;
  report_.poll();
  const bool is_wanted = oob_.was_reset() ? fault_.empty() : !closed_ && is_usable();
  if (endpoint_ == nullptr || !is_wanted || !report_.has_succeeded()) return;
  report_header_ = make_header(Header::Kind::report, 0);
  if (said_goodbye_) report_header_.stage = Header::Stage::said_goodbye;
  if (oob_.has_hung_up()) report_header_.stage = Header::Stage::hung_up;
  post(report_, endpoint_, report_header_, nullptr, 0, Manner::eager);
}

Trial Link::run_trial() {
  using enum Trial::State;
  progress_socket();
  worker_.progress();
  settle();
  if (!fault_.empty()) return {failed, fault_};
  if (!is_usable()) return {abandoned};
  if (sent_.credited() != 0 && !awaits_trial_message()) return {passed};
  if (endpoint_ == nullptr || Clock::now() < connecting_since_ + kTrialTime) return {running};
  return {overdue, std::string(has_heard_ ? "no long message" : "nothing") +
                       " has got through in " + std::to_string(kTrialTime.count()) + " s"};
}

void Link::exchange_trial_messages() {
  if (sent_.started() == 0 && is_connected() && !closed_ && is_usable()) {
    sent_.start(endpoint_, make_header(Header::Kind::message, 0), nullptr, kTrialBytes,
                Manner::staged);
  }
  if (!awaits_trial_message()) return;
  fetch_ahead();
  if (!received_.is_ready()) return;
  received_.release();
  commons_.may_unblock = true;
  send_report();
}

Progress Link::peek(Envelope& envelope, const std::byte*& data) {
  if (!look_for_message()) return Progress::blocked;
  return received_.peek(envelope, data);
}

Progress Link::receive(const Incoming& into, Envelope& found) {
  if (!look_for_message()) return Progress::blocked;
  const Progress progress = received_.receive(into, found);
  if (progress == Progress::done && found == into.expected) release();
  return progress;
}

Progress Link::read_ahead() {
  progress_until_ready();
  if (fetch_ahead()) return Progress::advanced;
  return is_usable() ? Progress::blocked : Progress::done;
}

/// Returns whether the queue may be asked for it.
bool Link::look_for_message() {
  if (!received_.is_ready()) progress_until_ready();
  return received_.is_ready() || may_fetch();
}

void Link::progress_until_ready() {
  // One call may take in only one message, and that another peer's.
  while (worker_.progress() && !received_.is_ready()) {
  }
  settle();
  if (!peer_uses_ucx_ || received_.arrived() < peers_by_socket_) progress_socket();
}

void Link::release() {
  unreported_bytes_ += received_.release();
  if (++unreported_messages_ >= kCreditMessages / 2 || unreported_bytes_ >= kCreditBytes / 2) {
    send_report();
  }
}

bool Link::take(const Header& header, const void* data, std::size_t bytes, Payload payload) {
  if (header.key != key_) return false;
  bool& may_unblock = commons_.may_unblock;
  if (!std::exchange(has_heard_, true) && send_needs_endpoint_) may_unblock = true;
  if (header.stage == Header::Stage::said_goodbye) take_goodbye(header.number, header.released);
  if (header.stage == Header::Stage::hung_up) may_unblock = peer_hung_up_ = true;
  if (closed_) return false;
  peers_by_socket_ = std::max(peers_by_socket_, header.by_socket);
  if (sent_.take_credit(header.released)) may_unblock = true;
  const bool was_ready = received_.is_ready();
  received_.confirm(header.number - header.unfinished);
  if (received_.is_ready() != was_ready) may_unblock = true;
  if (header.kind == Header::Kind::report) return false;
  may_unblock = peer_uses_ucx_ = true;
  return received_.put(header, data, bytes, payload);
}

void Link::settle() {
  const SendQueue::News sends = sent_.poll();
  if (received_.poll() || sends.any) commons_.may_unblock = true;
  report_.poll();
  disconnection_.poll();
  if (sends.error != UCS_OK) fail("send", sends.error);
  if (report_.status() != UCS_OK) fail("send", report_.status());
  if (received_.error() != UCS_OK) fail("receive", received_.error());
  if (commons_.has_trials) exchange_trial_messages();
  if (report_is_due_ || sends.needs_confirming) send_report();

  if (oob_.has_ended() && oob_.was_reset() && !closed_ && received_.arrived() < peers_by_socket_) {
    fail(kWasReset);
  }
  if (peers_last_) fetch_ahead();
  if (peer_hung_up_ || (peers_last_ && (closed_ || received_.has_fetched(*peers_last_)))) hang_up();
}

void Link::progress_socket() {
  if (oob_.has_ended()) return;
  if (oob_.flush()) commons_.may_unblock = true;
  while (const auto received = oob_.read()) take_frame(*received);
  if (oob_.has_ended()) take_end_of_socket();
}

void Link::take_frame(const OobSocket::Received& received) {
  const auto& [frame, payload] = received;
  const std::uint64_t kernel = commons_.library.kernel();
  switch (frame.kind) {
    case Frame::Kind::ready:
      if (closed_ || oob_.has_hung_up() || std::exchange(expects_hello_, true)) return;
      worker_.pause();
      return oob_.write({.kind = Frame::Kind::hello, .number = kernel, .word = key_},
                        worker_.address());
    case Frame::Kind::hello:
      peers_key_ = frame.word;
      shares_kernel_ = frame.number == kernel || frame.number == 0 || kernel == 0;
      if (expects_hello_) connect(payload);
      return stop_expecting_hello();
    case Frame::Kind::message:
      commons_.may_unblock = true;
      received_.put({.number = frame.number, .stamp = frame.word, .kind = Header::Kind::message},
                    payload.data(), payload.size(), Payload::passing);
      return;
    case Frame::Kind::goodbye:
      return take_goodbye(frame.number, frame.word);
    case Frame::Kind::fault:
      return fail("at the other end, " +
                  std::string(reinterpret_cast<const char*>(payload.data()), payload.size()));
  }
}

void Link::take_goodbye(std::uint64_t sent, std::uint64_t released) {
  commons_.may_unblock = true;
  peers_last_ = sent;
  sent_.take_credit(released);
  received_.confirm(sent);
}

void Link::take_end_of_socket() {
  commons_.may_unblock = true;
  stop_expecting_hello();
  if (!oob_.was_reset()) {
    peer_hung_up_ = true;
    hang_up();
  } else if (endpoint_ == nullptr || sending_ == Manner::by_socket) {
    fail(kWasReset);
  } else {
    send_report();  // The peer may have missed a goodbye, or messages.
  }
}

void Link::stop_expecting_hello() {
  if (std::exchange(expects_hello_, false)) worker_.resume();
}

pollfd Link::socket_events() const {
  const bool writes = !oob_.is_flushed() && !oob_.has_hung_up();
  return {oob_.has_ended() ? -1 : oob_.fd(), static_cast<short>(POLLIN | (writes ? POLLOUT : 0)),
          0};
}

void Link::connect(std::span<const std::byte> address) {
  const auto on_error = [](void* link, ucp_ep_h /*endpoint*/, ucs_status_t status) {
    static_cast<Link*>(link)->fail("keep the connection", status);
  };
  const ucp_ep_params_t parameters{
      .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                    UCP_EP_PARAM_FIELD_ERR_HANDLER,
      .address = reinterpret_cast<const ucp_address_t*>(address.data()),
      .err_mode = UCP_ERR_HANDLING_MODE_PEER,
      .err_handler = {on_error, this}};
  const ucs_status_t status = ucp_ep_create(worker_.get(), &parameters, &endpoint_);
  if (status != UCS_OK) {
    endpoint_ = nullptr;
    return fail("connect", status);
  }
  connecting_since_ = Clock::now();
  send_report();
}

void Link::hang_up() {
  if (oob_.has_hung_up()) return;
  commons_.may_unblock = true;
  oob_.hang_up();
  if (oob_.was_reset()) send_report();
}

// The socket tells the peer, whose UCX may have noticed nothing. After the link's end, an error is
// only an echo of that.
void Link::fail(std::string reason) {
  if (oob_.has_hung_up()) return;
  fault_ = std::move(reason);
  oob_.write({.kind = Frame::Kind::fault}, std::as_bytes(std::span(fault_)));
  hang_up();
}

void Link::fail(std::string_view action, ucs_status_t status) {
  if (!oob_.has_hung_up()) fail(describe_failure(action, status));
}

std::string Link::fault(Direction direction) const {
  // Until the socket ends, it may still bring messages.
  const bool brings_no_more = peer_hung_up_ || (oob_.has_ended() && oob_.has_hung_up());
  const bool was_released = sending_ && sent_.credited() == sent_.started();
  const bool is_lost = direction == Direction::send ? !is_usable() && !was_released
                                                    : brings_no_more && !received_.is_ready();
  if (!is_lost) return {};
  return fault_.empty() ? "it was closed from the other end" : fault_;
}

void Link::close() {
  closed_ = true;
  progress_socket();
  settle();
  if (holds_callers_memory()) return disconnect();
  if (endpoint_ == nullptr || !is_usable() || sending_ == Manner::by_socket) return hang_up();
  said_goodbye_ = true;
  oob_.write(
      {.kind = Frame::Kind::goodbye, .number = sent_.started(), .word = received_.released()});
  if (oob_.was_reset()) send_report();
}

// A peer that dies with a goodbye unread resets the socket too, so then only UCX is waited for.
bool Link::awaits_answer() const {
  if (oob_.has_hung_up()) return by_socket_ != 0 && oob_.is_delivering();
  return !oob_.was_reset() || (has_heard_ && (sent_.is_under_way() || report_.is_under_way()));
}

bool Link::holds_callers_memory() const {
  return sent_.holds_callers_memory() || received_.writes_callers_memory();
}

void Link::disconnect() {
  closed_ = true;
  hang_up();
  received_.clear();
  if (!is_connected()) return;
  const ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
  disconnection_.start(ucp_ep_close_nbx(std::exchange(endpoint_, nullptr), &parameters));
}

bool Link::is_cancelling() const {
  return endpoint_ == nullptr && (sent_.is_under_way() || received_.is_fetching() ||
                                  report_.is_under_way() || disconnection_.is_under_way());
}

void Link::abandon() {
  sent_.abandon();
  received_.abandon();
  report_.drop();
  disconnection_.drop();
}

}  // namespace collectives::ucx
