#include "control/thread/control_thread.hpp"

#include "base/fail.hpp"
#include "base/interruption.hpp"
#include "base/thread.hpp"

namespace collectives::control {

ControlThread::ControlThread(net::EventLoop& loop, const MemberConfig& config,
                             Credentials credentials, bootstrap::Rendezvous* rendezvous,
                             std::shared_ptr<Observer> observer, const Log& log)
    : loop_(loop),
      self_(config.self),
      job_(credentials.job),
      rendezvous_(rendezvous),
      observer_(std::move(observer)),
      heartbeat_timeout_(config.heartbeat_timeout),
      link_faults_(*observer_, log),
      newcomer_streams_(loop, config.heartbeat_timeout),
      activity_interval_(Clock::duration(config.heartbeat_timeout) / 20),
      links_(loop, std::move(credentials), config.roster, self_, config.heartbeat_timeout,
             make_handlers()),
      coordinator_(config, *this, *observer_, log),
      timer_(loop),
      links_deadline_(loop) {
  if (rendezvous_ != nullptr) rendezvous_->set_roster(job_, config.roster);
  loop_.post([this] { start(); });
  thread_ = start_thread("coll-control", [this] { run(); });
}

void ControlThread::leave() {
  if (!thread_.joinable()) return;
  loop_.post([this] { stopping_ = true; });
  thread_.join();
}

ControlLinks::Handlers ControlThread::make_handlers() {
  return {
      [this](MemberId from, ControlMessage message) {
        coordinator_.on_message(from, std::move(message), Clock::now());
      },
      [this](MemberId peer, const std::string& reason) { coordinator_.on_link_lost(peer, reason); },
      [this](MemberId peer) {
        coordinator_.on_message(peer, Evicted{"was stopped or cut off"}, Clock::now());
      },
      [this] { return wire::encode(describe()); },
      {[this](MemberId peer) { coordinator_.membership().on_heard(peer); },
       [this](MemberId peer) {
         link_faults_.note_damage(peer, *coordinator_.membership().roster());
       },
       [this](MemberId peer, const std::string& cause) {
         link_faults_.note_resumption(peer, cause, *coordinator_.membership().roster());
       }}};
}

MemberReport ControlThread::describe() const {
  MemberReport report = coordinator_.describe(Clock::now());
  report.draining = is_draining();
  report.drained = is_drained_;
  return report;
}

void ControlThread::on_drain_request() {
  request_drain();
  if (is_drained_ && links_.broker() != nullptr) links_.broker()->answer_drain_requests();
}

void ControlThread::finish_drain() {
  post_and_wait(
      [this](Instant) {
        is_drained_ = true;
        if (ConnectionBroker* broker = links_.broker()) broker->answer_drain_requests();
      },
      [](Instant) { return true; });
}

void ControlThread::start() {
  links_.start();
  if (coordinator_.membership().roster()->founders()) {
    links_.broker()->hand_drain_requests_to([this] { on_drain_request(); });
  }
  if (rendezvous_ == nullptr) return;
  JoinQueue& queue = coordinator_.join_queue();
  links_.broker()->hand_newcomers_to([this, &queue](net::Session session) {
    if (auto stream = newcomer_streams_.accept(std::move(session))) queue.add(std::move(stream));
  });
  rendezvous_->hand_newcomers_to([this, &queue](net::Session session) {
    if (auto stream = newcomer_streams_.accept(std::move(session))) {
      queue.distribute(std::move(stream), *coordinator_.membership().roster());
    }
  });
}

void ControlThread::run() {
  ask_to_wake_promptly();
  Log::never_wait_on_this_thread();
  while (!stopping_) {
    try {
      // Once for each turn of the loop, when all that has arrived has been taken in.
      loop_.run_until([this] {
        advance();
        return stopping_;
      });
    } catch (...) {
      fault_ = current_error();
      coordinator_.on_own_fault(*fault_, Clock::now());
    }
  }
  try {
    depart();
  } catch (...) {  // NOLINT(bugprone-empty-catch): those who were not told see a death.
  }
}

/// What a stream has yet to deliver would end with this process.
void ControlThread::depart() {
  loop_.run_until(
      [this] {
        advance();
        return links_.broker() == nullptr || links_.broker()->streams().finish_deliveries();
      },
      Clock::now() + 2 * heartbeat_timeout_);
  coordinator_.membership().leave();
  links_.start_closing();
  loop_.run_until([this] { return links_.finish_closing(); });
}

void ControlThread::advance() {
  const Instant now = Clock::now();
  if (now >= activity_due_) {
    activity_due_ = now + activity_interval_;
    links_.report_activity();
  }
  links_.finish_closing();
  const Instant due = coordinator_.advance(now);
  due == Instant::max() ? timer_.cancel() : timer_.set(due, [] {});
  waiters_.remove_if([now](Waiter& waiter) {
    if (!waiter.done(now)) return false;
    waiter.promise.set_value();
    return true;
  });
}

void ControlThread::post(std::function<void(Instant)> event) {
  loop_.post([event = std::move(event)] { event(Clock::now()); });
}

void ControlThread::post_and_wait(std::function<void(Instant)> event,
                                  std::function<bool(Instant)> done,
                                  const std::function<void()>& meanwhile) {
  const auto waiter = std::make_shared<Waiter>(std::move(done));
  const std::future<void> future = waiter->promise.get_future();
  post([this, waiter, event = std::move(event)](Instant now) {
    waiters_.push_back(std::move(*waiter));
    event(now);
  });
  while (future.wait_for(kBetweenInterruptions) != std::future_status::ready) meanwhile();
}

std::optional<MemberId> ControlThread::await_links(Milliseconds timeout) {
  const Instant deadline = Clock::now() + timeout;
  std::optional<MemberId> silent;
  std::optional<Error> fault;
  post_and_wait([&](Instant) { links_deadline_.set(deadline, [] {}); },
                [&](Instant now) {
                  silent = links_.find_silent();
                  fault = fault_;
                  return !silent || fault || now >= deadline;
                });
  if (fault) throw_error(*fault);
  post([this](Instant) {
    links_deadline_.cancel();
    coordinator_.membership().start_watching();
  });
  return silent;
}

std::shared_ptr<GroupMonitor> ControlThread::open_group(SharedView view,
                                                        const Supervisor::Setup& setup,
                                                        Ancestors ancestors) {
  const GroupId group = view->id;
  // That an assembly goes on does not mean that the job does.
  auto observer = setup.is_assembly ? std::make_shared<Observer>() : observer_;
  auto monitor = std::make_shared<GroupMonitor>(
      std::move(view), setup, std::move(observer), [this, group](Report report) {
        post([this, group, report = std::move(report)](Instant now) {
          coordinator_.on_report(group, report, now);
        });
      });
  post([this, monitor, ancestors = std::move(ancestors)](Instant now) {
    coordinator_.open(monitor, ancestors, now);
  });
  return monitor;
}

void ControlThread::forgo_group(GroupId group, const Error& error) {
  post([this, group, error](Instant) { coordinator_.forgo(group, error); });
}

void ControlThread::fail_group(GroupId group, const Error& error) {
  post_and_wait([&](Instant) { coordinator_.fail_group(group, error); },
                [](Instant) { return true; });
}

void ControlThread::revoke(GroupId group, std::optional<GroupId> communicator) {
  post_and_wait([&](Instant now) { coordinator_.revoke(group, communicator, now); },
                [](Instant) { return true; });
}

void ControlThread::evict(const std::vector<MemberId>& members) {
  Membership& membership = coordinator_.membership();
  const auto is_member = [&](MemberId member) { return membership.roster()->contains(member); };
  post_and_wait(
      [&](Instant) {
        for (const MemberId member : members) {
          membership.accuse(member, false, format_text("was excluded by member {}", self_));
        }
        // One that has left in good order is dropped only by a decision too.
        if (std::ranges::any_of(members, is_member)) membership.demand_recovery();
      },
      [&](Instant) { return membership.out() || std::ranges::none_of(members, is_member); });
}

SharedView ControlThread::close_group(GroupId group, Closing closing,
                                      const std::function<void()>& meanwhile) {
  SharedView full_view;
  post_and_wait(
      [&](Instant now) {
        coordinator_.close(
            group, std::move(closing), [&](const SharedView& its) { full_view = its; }, now);
      },
      [&](Instant) { return full_view != nullptr; }, meanwhile);
  return full_view;
}

std::optional<GroupEntry> ControlThread::await_entry() {
  std::optional<GroupEntry> entry;
  post_and_wait([](Instant) {},
                [&](Instant) {
                  entry = coordinator_.entry();
                  return entry || coordinator_.membership().out();
                });
  return entry;
}

void ControlThread::feed(const AdmitArguments& arguments, Milliseconds longest) {
  const Instant deadline = Clock::now() + longest;
  post_and_wait(
      [&](Instant) { coordinator_.join_queue().start_feeding(arguments); },
      [&](Instant now) { return join_stage() != JoinQueue::Stage::unfed || now >= deadline; });
}

void ControlThread::stop_feeding() {
  post_and_wait([&](Instant) { coordinator_.join_queue().stop_feeding(); },
                [](Instant) { return true; });
}

void ControlThread::connect(const ConnectionId& connection, SocketKind kind,
                            ConnectionBroker::Connected connected) {
  loop_.post([this, connection, kind, connected = std::move(connected)] {
    if (ConnectionBroker* broker = links_.broker()) broker->connect(connection, kind, connected);
  });
}

void ControlThread::open_stream(const ConnectionId& connection,
                                std::function<void(std::shared_ptr<net::ResumableStream>)> opened) {
  loop_.post([this, connection, opened = std::move(opened)] {
    ConnectionBroker* broker = links_.broker();
    if (broker == nullptr) return;
    const std::shared_ptr<net::Reconnector> claimed = broker->claim_stream(connection);
    opened(claimed ? claimed->stream() : nullptr);
  });
}

void ControlThread::on_roster(const std::shared_ptr<const Roster>& roster, const Decision& cause) {
  if (rendezvous_ != nullptr) rendezvous_->set_roster(job_, roster);
  links_.set_roster(roster, cause);
}

void ControlThread::on_admitters(const std::shared_ptr<const Roster>& roster,
                                 const std::vector<MemberId>& members) {
  if (rendezvous_ == nullptr) return;
  if (members.empty()) return rendezvous_->withdraw();
  const std::string& domain = (*roster)[self_].contact.domain;
  const auto first_on_host = std::ranges::find_if(
      members, [&](MemberId member) { return (*roster)[member].contact.domain == domain; });
  if (first_on_host != members.end() && *first_on_host == self_) {
    rendezvous_->tend(members.front() == self_);
  }
}

void ControlThread::retire_connections(std::uint64_t connections, bool must_deliver) {
  if (ConnectionBroker* broker = links_.broker()) broker->close_group(connections, must_deliver);
}

void ControlThread::on_out() {
  // Not now, since one of those sockets' handlers may be running.
  loop_.post([this] {
    links_.start_closing();
    if (rendezvous_ != nullptr) rendezvous_->withdraw();
  });
}

}  // namespace collectives::control
