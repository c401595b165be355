#include "net/reconnector.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace collectives::net {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kLongestTick = 100ms;
constexpr int kTicksInTimeout = 40;
constexpr Clock::duration kTimeForPeerToDial = 1s;

// TCP mends the loss of a packet within a round trip of its first try.
constexpr int kStalledTicks = 2;

// Then the next dial waits for a tick.
constexpr int kMostFruitless = 8;

}  // namespace

std::shared_ptr<Reconnector> Reconnector::make(EventLoop& loop, Route route, Milliseconds timeout,
                                               Handlers handlers) {
  auto made = std::make_shared<Reconnector>(loop, std::move(route), timeout, std::move(handlers));
  made->stream_->set_alert([&loop, weak = made->weak_from_this()] {
    loop.post([weak] {
      if (const auto self = weak.lock()) self->serve();
    });
  });
  return made;
}

Reconnector::Reconnector(EventLoop& loop, Route route, Milliseconds timeout, Handlers handlers)
    : loop_(loop),
      route_(std::move(route)),
      timeout_(timeout),
      interval_(std::clamp<Clock::duration>(timeout_ / kTicksInTimeout, 1ms, kLongestTick)),
      handlers_(std::move(handlers)),
      timer_(loop) {
  schedule_tick();
}

Reconnector::~Reconnector() {
  watch_.reset();
  try {
    stream_->end("this member has closed it");
  } catch (...) {  // NOLINT(bugprone-empty-catch): only what it would have taken in is lost.
  }
}

/// A host may have addresses that lead nowhere, so one that has worked is the only one.
std::vector<Endpoint> Reconnector::endpoints() const {
  const std::vector<Endpoint> all = route_.endpoints();
  const auto known = std::ranges::find(all, peer_address_, &Endpoint::address);
  return known != all.end() ? std::vector{*known} : all;
}

bool Reconnector::is_shaking_hands() const {
  return patient_.is_shaking_hands() || eager_.is_shaking_hands();
}

void Reconnector::connect() {
  if (has_ended_ || socket_ >= 0 || patient_.dialer || is_shaking_hands()) return;
  if (std::vector<Endpoint> ways = endpoints(); !ways.empty()) dial(patient_, std::move(ways));
}

void Reconnector::dial(Attempt& attempt, std::vector<Endpoint> endpoints) {
  attempt.order = {++attempts_, route_.purpose.from};
  attempt.since = Clock::now();
  const bool tries_all = endpoints.size() == this->endpoints().size();
  attempt.dialer.emplace(
      loop_, route_.key, std::move(endpoints), route_.purpose,
      [this, &attempt, tries_all](DialResult result) {
        on_dialled(attempt, std::move(result), tries_all);
      },
      route_.encryption, Resumption{route_.stream, attempts_});
}

void Reconnector::on_dialled(Attempt& attempt, DialResult result, bool has_tried_all) {
  const auto self = shared_from_this();
  attempt.dialer.reset();
  if (result.session) return adopt(std::move(result.session), Role::dialer);
  was_evicted_ = result.status == DialResult::Status::evicted;
  if (was_evicted_ || (has_tried_all && !result.may_pass)) return end(result.reason);
  if (!has_tried_all) return;
  failure_ = std::move(result.reason);
  if (++fruitless_ < kMostFruitless && !result.lacks_route) connect();
}

void Reconnector::adopt(Session session, Role role) {
  const Order order(session.resumption.attempt,
                    role == Role::dialer ? route_.purpose.from : route_.purpose.to);
  attempts_ = std::max(attempts_, order.first);
  if (has_ended_) return;
  if (socket_ >= 0 && order < order_) return;
  // The peer may have taken a later one already.
  for (Attempt* attempt : {&patient_, &eager_}) {
    if (attempt->order < order || !attempt->is_shaking_hands()) attempt->dialer.reset();
  }
  if (const auto peer = Endpoint::peer_of(session.socket.get())) peer_address_ = peer->address();
  if (stalled_ticks_ >= kStalledTicks) interruption_ = "nothing got through";
  watch_.reset();
  socket_ = session.socket.get();
  order_ = order;
  stalled_ticks_ = 0;
  failure_.clear();
  stream_->resume(std::move(session));
  serve();
}

void Reconnector::attend(EventLoop::Handler on_ready) {
  on_ready_ = std::move(on_ready);
  if (!has_ended_) watch_socket();
}

void Reconnector::await_room() {
  if (watch_ && status_.is_greeted) watch_->want_writable(true);
}

void Reconnector::end(const std::string& reason) {
  if (std::exchange(has_ended_, true)) return;
  const auto self = shared_from_this();
  timer_.cancel();
  watch_.reset();
  patient_.dialer.reset();
  eager_.dialer.reset();
  stream_->end(reason);
  handlers_.on_ended();
  tell_owner();
}

void Reconnector::serve(ResumableStream::Visit visit) {
  if (has_ended_) return;
  const auto self = shared_from_this();
  std::optional<ResumableStream::Status> status = stream_->serve(visit);
  if (!status) return;
  status_ = *std::move(status);
  has_connected_ |= status_.is_greeted;
  if (status_.is_finished) return end("it was closed from the other end");
  if (status_.is_greeted && !interruption_.empty()) {
    handlers_.on_resumed(std::exchange(interruption_, {}));
  }
  status_.interruption.empty() ? watch_socket() : on_interrupted();
  tell_owner();
}

void Reconnector::on_interrupted() {
  watch_.reset();
  socket_ = -1;
  stream_->resume({});
  // When both ends dial, the connection that loses may have been in use for a moment.
  if (has_connected_ && (status_.is_damaged || !is_shaking_hands())) {
    interruption_ = status_.interruption;
  }
  if (status_.is_damaged) handlers_.on_damaged();
  const bool was_fruitful =
      std::exchange(progress_when_interrupted_, status_.progress) != status_.progress;
  fruitless_ = was_fruitful ? 0 : fruitless_ + 1;
  if (fruitless_ < kMostFruitless) connect();
}

void Reconnector::watch_socket() {
  if (socket_ < 0 || !(on_ready_ || status_.is_behind)) return watch_.reset();
  if (!watch_) watch_.emplace(loop_, socket_, [this] { serve(); });
  watch_->want_writable(status_.has_unsent);
}

void Reconnector::tell_owner() {
  if (const EventLoop::Handler on_ready = on_ready_) on_ready();
}

/// All streams tick at the same moments, which wakes the thread once.
void Reconnector::schedule_tick() {
  const Instant next(interval_ * (Clock::now().time_since_epoch() / interval_ + 1));
  timer_.set(next, [this] { tick(); });
}

/// Time is counted in ticks, so that in which this process was stopped does not count.
void Reconnector::tick() {
  const auto self = shared_from_this();
  schedule_tick();
  serve(ResumableStream::Visit::routine);
  if (has_ended_) return;
  const ResumableStream::Status before = std::exchange(at_last_tick_, status_);
  if (status_.arrivals != before.arrivals) handlers_.on_heard();

  stalled_ticks_ = socket_ >= 0 && is_stalled(socket_) ? stalled_ticks_ + 1 : 0;
  const bool has_failed_anew = std::exchange(fruitless_, 0) != 0;
  const bool is_down = socket_ < 0 || stalled_ticks_ >= kStalledTicks;
  const std::vector<Endpoint> ways = is_down ? endpoints() : std::vector<Endpoint>();
  const bool awaits_peer = socket_ < 0 && ways.empty();

  // A peer that is slow to answer is waited for, and so is one whose kernel has yet to say no.
  const bool is_waited_for = on_ready_ || status_.is_waiting;
  if (status_.progress != before.progress || !is_waited_for || !(is_down || has_failed_anew)) {
    trouble_ = {};
  } else if ((has_failed_anew || !is_shaking_hands()) &&
             (has_connected_ || awaits_peer || !failure_.empty())) {
    trouble_ += interval_;
  }
  if (trouble_ >= (awaits_peer ? kTimeForPeerToDial : time_to_reconnect(timeout_))) {
    const std::string& cause = failure_.empty() ? interruption_ : failure_;
    return end(format_text("nothing got through for {:.3g} s{}{}", seconds(trouble_),
                           cause.empty() ? "" : ": ", cause));
  }

  if (!ways.empty()) return hasten(ways);
  for (Attempt* attempt : {&patient_, &eager_}) {
    if (!attempt->is_shaking_hands()) attempt->dialer.reset();
  }
}

void Reconnector::hasten(const std::vector<Endpoint>& ways) {
  if (!patient_.dialer) return dial(patient_, ways);
  // An outage may have begun in the middle of a handshake.
  const Instant last = std::max(patient_.since, eager_.since);
  if (Clock::now() - last < (is_shaking_hands() ? timeout_ / 4 : interval_ / 2)) return;
  dial(eager_, {ways[attempts_ % ways.size()]});
}

}  // namespace collectives::net
