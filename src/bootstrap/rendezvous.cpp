#include "bootstrap/rendezvous.hpp"

#include "base/fail.hpp"

namespace collectives::bootstrap {
namespace {

using namespace std::chrono_literals;

// What is in the way may be the last moments of an earlier job, so a refusal is final only after
// this long.
constexpr auto kRefusalTimeout = 2s;

// The server ends a meeting at the first client's deadline, with the reason. Clients allow it this
// long to do so.
constexpr auto kServerGrace = 1s;

constexpr auto kFirstPause = 1ms;
constexpr auto kLongestPause = 100ms;

// A server that is silent for this long may have been replaced.
constexpr auto kSilentServerTime = 3s;

// The rest are turned away, and dial again.
constexpr std::size_t kMostEarlyNewcomers = 256;

Instant limit_for(const std::vector<net::Endpoint>& endpoints, Instant deadline) {
  const auto on_the_way = net::Dialer::kAttemptTime * (std::ssize(endpoints) - 1);
  return std::min(deadline, Clock::now() + on_the_way + kSilentServerTime);
}

}  // namespace

Rendezvous::Rendezvous(net::EventLoop& loop, const Settings& settings, const Log& log)
    : loop_(loop),
      log_(log),
      address_(settings.rendezvous),
      secret_(settings.secret),
      key_file_(settings.key_file),
      key_(secret_),
      encryption_(settings.encryption),
      claim_thread_(points_, log, [this] { loop_.post([this] { serve_claim(); }); }) {
  if (settings.announced) {
    points_.push_back(
        RendezvousPoint::open(*settings.announced, choose_interface(settings, false)));
  }
  for (const RendezvousAddress& address : parse_rendezvous(address_)) {
    points_.push_back(
        RendezvousPoint::open(address, choose_interface(settings, address.is_confined_to_host())));
    // The first lookup of a name may take long, and a take-over must not wait for that.
    if (points_.size() > 1) points_.back()->server();
  }
}

RendezvousResult Rendezvous::meet(control::MemberInfo info, Milliseconds timeout) {
  const Instant deadline = Clock::now() + timeout;
  RendezvousRequest request{.info = std::move(info), .timeout_ms = timeout.count()};
  listeners_.clear();
  absent_ranks_.clear();
  std::optional<Instant> refused_since;
  for (Milliseconds pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    auto result = attempt(request, deadline);
    if (auto* infos = std::get_if<std::vector<control::MemberInfo>>(&result)) {
      return {secret_, std::move(listeners_), std::move(*infos)};
    }
    const auto& [error, refused] = std::get<Failure>(result);
    const Instant now = Clock::now();
    refused_since = refused ? std::optional(refused_since.value_or(now)) : std::nullopt;
    if (now >= deadline || now - refused_since.value_or(now) > kRefusalTimeout) throw Error(error);
    loop_.run_until([] { return false; }, std::min(now + pause, deadline));
  }
}

std::variant<std::vector<control::MemberInfo>, Rendezvous::Failure> Rendezvous::attempt(
    RendezvousRequest& request, Instant deadline) {
  link_.reset();
  RendezvousPoint& point = *points_.front();
  if (!server_) {
    if (auto listeners = point.claim(); !listeners.empty()) {
      serve(std::move(listeners));
    }
  }
  const std::vector<net::Endpoint> endpoints = point.server();
  if (endpoints.empty()) return cannot_meet(point.why_unknown());

  std::optional<net::DialResult> connection;
  {
    const net::Dialer dialer(
        loop_, key_, endpoints, {}, [&](net::DialResult result) { connection = std::move(result); },
        encryption_);
    await_server([&] { return connection.has_value(); }, endpoints, deadline + kServerGrace);
  }
  if (!connection) return cannot_meet(endpoints.front().text() + " does not answer");
  if (connection->status == net::DialResult::Status::denied) {
    return cannot_meet(explain_denial(connection->reason), true);
  }
  if (!connection->session) return cannot_meet(connection->reason);
  // Only now, since the address that they offer is the one on the way to the server.
  if (listeners_.empty()) {
    net::Listeners listeners = open_own_listeners();
    listeners_ = std::move(listeners.sockets);
    request.info.contact = std::move(listeners.contact);
  }

  reply_.reset();
  link_closed_ = false;
  link_.emplace(
      loop_, std::move(connection->session), [this](std::string_view message) { reply_ = message; },
      [this] { link_closed_ = true; });
  request.remaining_ms = std::chrono::ceil<Milliseconds>(deadline - Clock::now()).count();
  link_->send(wire::encode(request));
  log_.write(LogLevel::debug, "waiting for the other ranks at " + address_);
  await_server([this] { return reply_ || link_closed_; }, endpoints, deadline + kServerGrace);
  if (!reply_) return cannot_meet("the process that serves it has ended or stopped");

  auto reply = wire::decode<RendezvousReply>(*std::exchange(reply_, {}));
  if (const auto* refusal = reply ? std::get_if<Refusal>(&*reply) : nullptr) {
    const Error error(ErrorCode::bootstrap, refusal->message, refusal->culprits);
    if (refusal->is_for_absence) absent_ranks_ = refusal->culprits;
    if (!refusal->may_pass) throw Error(error);
    return Failure{error, true};
  }
  if (!reply ||
      std::ssize(std::get<std::vector<control::MemberInfo>>(*reply)) != request.info.size) {
    return cannot_meet("its reply is malformed", true);
  }
  return std::get<std::vector<control::MemberInfo>>(std::move(*reply));
}

void Rendezvous::serve(std::vector<Descriptor> listeners) {
  server_.emplace(
      loop_, key_, std::move(listeners), std::bind_front(&Rendezvous::on_newcomer, this),
      [this] { return roster_ ? std::optional(Directory::of(job_, *roster_)) : std::nullopt; },
      encryption_);
}

void Rendezvous::on_newcomer(net::Session session) {
  if (take_newcomer_) return take_newcomer_(std::move(session));
  if (early_newcomers_.size() < kMostEarlyNewcomers) early_newcomers_.push_back(std::move(session));
}

void Rendezvous::hand_newcomers_to(RendezvousServer::OnNewcomer taker) {
  take_newcomer_ = std::move(taker);
  for (net::Session& session : std::exchange(early_newcomers_, {})) on_newcomer(std::move(session));
}

void Rendezvous::set_roster(const net::Digest& job, std::shared_ptr<const control::Roster> roster) {
  job_ = job;
  roster_ = std::move(roster);
}

// The last member of an earlier job may take the claim from this process, having seen its own
// server leave. Later founders then go elsewhere, so those who wait here must be sent after them.
// And a host that has vanished closes no connection: only its name shows that it has a successor.
void Rendezvous::await_server(const std::function<bool()>& answered,
                              const std::vector<net::Endpoint>& endpoints, Instant deadline) {
  RendezvousPoint& point = *points_.front();
  while (!loop_.run_until(answered, std::min(Clock::now() + kLongestPause, deadline)) &&
         Clock::now() < deadline) {
    if (server_ && point.was_taken_over()) {
      server_.reset();
      point.release();
    }
    if (!server_ && point.has_moved_from(endpoints)) return;
  }
}

std::optional<net::DialResult> Rendezvous::dial(const std::vector<net::Endpoint>& endpoints,
                                                const net::Purpose& purpose, Instant deadline) {
  std::optional<net::DialResult> connection;
  // A newcomer's is the first of a stream, since its state may be long on the way.
  const auto resumption =
      purpose == net::Purpose{} ? net::Resumption{} : net::Resumption{net::random_number(), 1};
  const net::Dialer dialer(
      loop_, key_, endpoints, purpose,
      [&](net::DialResult result) { connection = std::move(result); }, encryption_, resumption);
  loop_.run_until([&] { return connection.has_value(); }, deadline);
  return connection;
}

net::Listeners Rendezvous::open_own_listeners() {
  net::Reachability reachability = points_.front()->reachability();
  for (const auto& point : std::span(points_).subspan(1)) {
    if (!reachability.route) reachability.route = point->reachability().route;
  }
  return net::open_listeners(reachability);
}

net::Session Rendezvous::call_to_join(Milliseconds timeout, Instant deadline) {
  std::optional<Instant> unserved_since;  // A call may hang at a frozen server before it fails.
  for (Milliseconds pause = kFirstPause; Clock::now() < deadline;
       pause = std::min(2 * pause, kLongestPause)) {
    std::string reason;
    bool is_served = awaits_names();  // The job may be there, and its names not yet published.
    for (const auto& point : points_) {
      const std::vector<net::Endpoint> endpoints = point->server();
      if (endpoints.empty() && point->awaits_name()) continue;
      std::optional<net::DialResult> connection =
          dial(endpoints, net::kToJoin, limit_for(endpoints, deadline));
      if (connection && connection->session) return std::move(connection->session);
      if (connection && connection->status == net::DialResult::Status::denied) {
        fail(ErrorCode::bootstrap, "admit: cannot join the job at {}: {}.", address_,
             explain_denial(connection->reason));
      }
      // A partition says nothing of the job on its other side.
      if (!connection || connection->lacks_route) {
        is_served = true;
      } else {
        reason = connection->reason;
      }
    }
    const Instant now = Clock::now();
    unserved_since = is_served ? std::nullopt : std::optional(unserved_since.value_or(now));
    if (now - unserved_since.value_or(now) > timeout) {
      fail(ErrorCode::bootstrap,
           "admit: there is no job to join at {} ({}). It has ended, or has no member there.",
           address_, reason);
    }
    loop_.run_until([] { return false; }, std::min(Clock::now() + pause, deadline));
  }
  if (awaits_names()) {
    fail(ErrorCode::bootstrap, "admit: cannot join the job at {}: {}.", address_,
         points_.front()->why_unknown());
  }
  return {};
}

bool Rendezvous::awaits_names() {
  return std::ranges::all_of(points_, &RendezvousPoint::awaits_name);
}

net::Session Rendezvous::call_member(const Contact& contact, const net::Purpose& purpose,
                                     Instant deadline) {
  const std::vector<net::Endpoint> endpoints =
      net::endpoints_of(contact, SocketKind::local, local_domain());
  std::optional<net::DialResult> connection =
      dial(endpoints, purpose, limit_for(endpoints, deadline));
  return connection ? std::move(connection->session) : net::Session();
}

void Rendezvous::tend(bool leads_job) { claim_thread_.tend(leads_job, server_.has_value()); }

void Rendezvous::serve_claim() {
  if (auto listeners = claim_thread_.take_listeners(); !listeners.empty())
    serve(std::move(listeners));
}

void Rendezvous::withdraw() {
  const bool holds_claim = server_.has_value();
  link_.reset();
  server_.reset();
  claim_thread_.release(holds_claim);
}

void Rendezvous::leave() {
  claim_thread_.stop();
  link_.reset();
  server_.reset();
  for (const auto& point : points_) point->release();
}

std::string Rendezvous::explain_denial(const std::string& reason) const {
  if (key_file_.empty() || reason.find("secret") == std::string::npos) return reason;
  return format_text(
      "{}. This process was given no secret, so it has used {}, and hosts or pods that share no "
      "home directory each make their own. Set COLLECTIVES_SECRET on all, in Kubernetes from a "
      "Secret",
      reason, key_file_);
}

Rendezvous::Failure Rendezvous::cannot_meet(const std::string& reason, bool refused) const {
  return {Error(ErrorCode::bootstrap,
                format_text("cannot meet the other ranks at {}: {}.{}", address_, reason,
                            refused ? "" : " A rank of the job must be running where it is.")),
          refused};
}

}  // namespace collectives::bootstrap
