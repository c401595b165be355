#include "control/thread/joining.hpp"

#include "base/fail.hpp"
#include "control/protocol/join_client.hpp"
#include "control/thread/newcomer_streams.hpp"
#include "net/interruption_watch.hpp"

namespace collectives::control {
namespace {

constexpr Milliseconds kBetweenRequests{10};

JoinClient::Result run_to_result(net::EventLoop& loop, JoinClient client) {
  std::optional<JoinClient::Result> result;
  const auto has_result = [&] { return (result = client.advance(Clock::now())).has_value(); };
  while (!loop.run_until(has_result, Clock::now() + Connection::kTick)) {
  }
  return *std::move(result);
}

}  // namespace

Accepted apply_to_job(net::EventLoop& loop, bootstrap::Rendezvous& rendezvous, MemberInfo info,
                      std::span<const Buffer> state, const Options& options, Instant deadline) {
  const net::InterruptionWatch watch(loop, options.interrupted);
  const auto apply_over = [&](net::Session session,
                              const net::Purpose& purpose) -> JoinClient::Result {
    if (!session) return JoinClient::Lost{};
    return run_to_result(loop,
                         {stream_to_member(loop, std::move(session),
                                           {rendezvous.key(), rendezvous.encryption(), purpose},
                                           options.heartbeat_timeout),
                          info,
                          {state, options.on_failure},
                          options.heartbeat_timeout,
                          deadline});
  };
  // A member takes over the rendezvous once the job has agreed that its holder is gone.
  const Milliseconds take_over_time = options.heartbeat_timeout * 3 / 2 + Milliseconds(1000);
  while (net::Session session = rendezvous.call_to_join(take_over_time, deadline)) {
    // Fresh for each try: should the last one have made a learner, no one finds that here.
    net::Listeners listeners = rendezvous.open_own_listeners();
    info.contact = std::move(listeners.contact);
    JoinClient::Result result = apply_over(std::move(session), net::kToJoin);
    if (const auto* referral = std::get_if<Referral>(&result)) {
      const net::Purpose purpose = net::to_be_fed_by(referral->job, referral->member);
      result = apply_over(rendezvous.call_member(referral->contact, purpose, deadline), purpose);
    }
    if (auto* welcome = std::get_if<Welcome>(&result)) {
      return {std::move(*welcome), std::move(listeners.sockets)};
    }
    if (const auto* rejection = std::get_if<Rejection>(&result)) {
      const bool is_mismatch = rejection->code == ErrorCode::mismatch;
      throw Error(is_mismatch ? ErrorCode::mismatch : ErrorCode::bootstrap, rejection->message);
    }
    listeners.sockets.clear();
    loop.run_until([] { return false; }, Clock::now() + kBetweenRequests);
  }
  fail(ErrorCode::bootstrap,
       "admit: the job has not let this newcomer in within {:g} s. Its members must be within "
       "reach and call admit(), or the timeout must be longer.",
       seconds(options.timeout));
}

}  // namespace collectives::control
