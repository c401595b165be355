#include "net/dialer.hpp"

#include <cerrno>
#include <system_error>

namespace collectives::net {
namespace {

using namespace std::chrono_literals;

constexpr int kMostRounds = 5;
constexpr auto kBetweenRounds = 10ms;
constexpr auto kAfterExhaustion = 100ms;

// A full TCP backlog can lose a connection that this end takes for made. Only a new one finds out.
constexpr auto kChallengeTime = 3s;

// Of the factor by which waits grow.
constexpr int kMostWaitsCounted = 20;

}  // namespace

Dialer::Dialer(EventLoop& loop, const Key& key, std::vector<Endpoint> endpoints,
               const Purpose& purpose, Done done, Encryption encryption, Resumption resumption)
    : loop_(loop),
      key_(key),
      endpoints_(std::move(endpoints)),
      response_{.purpose = purpose, .resumption = resumption},
      done_(std::move(done)),
      encryption_(encryption),
      timer_(loop) {
  timer_.set(0s, [this] { attempt(); });
}

void Dialer::attempt() {
  if (endpoints_.empty()) return finish({.reason = "it has no address"});

  // Stays set if what follows throws.
  timer_.set(kAfterExhaustion, [this] { attempt(); });
  SocketResult result = start_connecting(endpoints_[current_]);
  if (!result.socket) {
    // EAGAIN: a Unix listener's queue is full.
    return on_error(result.error, result.error == EAGAIN ? Retry::always : Retry::never);
  }
  socket_.emplace(std::move(result.socket));
  watch_.emplace(loop_, socket_->fd(), [this] { on_readable(); });
  await_challenge();
}

void Dialer::await_challenge() {
  const bool is_only = endpoints_.size() == 1;
  if (is_only && endpoints_.front().family() == AF_UNIX) return timer_.cancel();
  // It grows, since a new connection goes to the back of the listener's queue.
  const auto timeout = (is_only ? kChallengeTime : kAttemptTime) * (1 + rounds_ + waits_);
  timer_.set(timeout, [this, is_only] {
    if (!socket_->connected()) {
      return is_only ? await_challenge() : on_silence(Retry::a_few_times);
    }
    waits_ = std::min(waits_ + 1, kMostWaitsCounted);
    on_silence(Retry::always);
  });
}

void Dialer::on_readable() {
  if (!challenge_) {
    if (const auto challenge = socket_->read<Challenge>()) return on_challenge(*challenge);
  } else if (const auto answer = socket_->read<Answer>()) {
    return on_answer(*answer);
  }
  const int error = socket_->error();
  if (error == 0) return;
  if (error != ECONNRESET && error != ECONNABORTED) return on_error(error, Retry::never);
  // A listener of ours drops slow handshakes when it is full. If it has died instead, the next
  // attempt is refused.
  on_error(error, challenge_ ? Retry::always : Retry::a_few_times);
}

void Dialer::on_challenge(const Challenge& challenge) {
  if (challenge.magic != kMagic) {
    failure_.may_pass = true;  // It may have been damaged.
    return next_endpoint("another kind of service listens there", Retry::never);
  }
  if (challenge.version != kProtocolVersion) {
    return deny("it runs another version of the library, with protocol " +
                std::to_string(challenge.version) + " where this one has " +
                std::to_string(kProtocolVersion));
  }
  // From here the other end may accept, and giving up would leave it with a dead connection.
  timer_.cancel();
  challenge_ = challenge;
  response_.protection = protection_for(socket_->fd(), encryption_);
  response_ = respond(key_, challenge, response_);
  socket_->write(response_);
}

void Dialer::on_answer(const Answer& answer) {
  if (!is_authentic(key_, *challenge_, response_, answer)) {
    return deny("it has another secret. Every rank needs the same COLLECTIVES_SECRET or key file");
  }
  switch (answer.status) {
    case HandshakeStatus::accepted:
      watch_.reset();
      return finish(
          {DialResult::Status::connected,
           open_session(Role::dialer, socket_->take(), key_, *challenge_, response_, answer)});
    case HandshakeStatus::duplicate:
      // The other end may die before it has made its own.
      waits_ = std::min(waits_ + 1, kMostWaitsCounted);
      return next_round(kAttemptTime * waits_);
    case HandshakeStatus::evicted:
      return finish({DialResult::Status::evicted, {}, "the job has gone on without this member"});
    case HandshakeStatus::group_closed:
      return finish({.reason = "it has closed the communicator"});
    default:
      return next_endpoint("another job or another member listens there", Retry::never);
  }
}

void Dialer::deny(const std::string& reason) {
  failure_.status = DialResult::Status::denied;
  failure_.may_pass = true;  // A damaged handshake looks the same.
  next_endpoint(reason, Retry::never);
}

void Dialer::on_error(int error, Retry retry) {
  failure_.lacks_route |= error == EHOSTUNREACH || error == ENETUNREACH || error == ENETDOWN;
  failure_.may_pass |= error != ECONNREFUSED;
  next_endpoint(std::generic_category().message(error), retry);
}

void Dialer::on_silence(Retry retry) {
  failure_.may_pass = true;
  next_endpoint("no answer", retry);
}

void Dialer::hang_up() {
  watch_.reset();
  socket_.reset();
  challenge_.reset();
}

void Dialer::next_endpoint(const std::string& reason, Retry retry) {
  hang_up();
  retry_ = std::max(retry_, retry);
  failure_.reason += (current_ == 0 ? "" : "; ") + endpoints_[current_].text() + ": " + reason;

  if (++current_ < endpoints_.size()) return timer_.set(0s, [this] { attempt(); });
  if (retry_ == Retry::never || (retry_ == Retry::a_few_times && ++rounds_ == kMostRounds)) {
    return finish(std::move(failure_));
  }
  // A listener that dies resets those in its queue, and only the next round is refused.
  next_round(std::exchange(has_retried_, true) ? kBetweenRounds : 0ms);
}

void Dialer::next_round(Clock::duration pause) {
  hang_up();
  current_ = 0;
  retry_ = Retry::never;
  failure_ = {};
  timer_.set(pause, [this] { attempt(); });
}

void Dialer::finish(DialResult result) {
  timer_.cancel();
  hang_up();
  const Done done = std::move(done_);
  done(std::move(result));
}

}  // namespace collectives::net
