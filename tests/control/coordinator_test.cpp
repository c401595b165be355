// The control plane's logic, on a simulated network that delivers in a seeded random order.
#include "control/protocol/coordinator.hpp"

#include <list>
#include <random>

#include "support/errors.hpp"

namespace collectives::testing {
namespace {

using namespace control;

using namespace std::chrono_literals;

constexpr std::string_view kAlgorithm = "ring";

std::shared_ptr<const Roster> roster_of(int size) {
  std::vector<MemberInfo> infos(size, {.host = "host", .pid = 7});
  for (MemberId id = 0; id < size; ++id) infos[id].id = id;
  return std::make_shared<const Roster>(Roster::of_founders(infos));
}

/// One host, and one group.
class Simulation {
 public:
  Simulation(int size, unsigned seed, bool elastic = false) : random_(seed) {
    const auto roster = roster_of(size);
    for (const MemberId id : roster->members()) {
      Member& member = members_.emplace_back(*this, MemberConfig{id, roster, {}, 10s});
      member.monitor = std::make_shared<GroupMonitor>(
          std::make_shared<const GroupView>(GroupView{1, 0, roster->members(), id, roster}),
          Supervisor::Setup{elastic}, observer_, [this, &member](Report report) {
            member.coordinator.on_report(1, std::move(report), now_);
          });
      member.coordinator.open(member.monitor, {}, now_);
    }
  }

  GroupMonitor& operator[](MemberId id) { return *members_[id].monitor; }
  void call(MemberId id, const Signature& signature = {}) {
    CallLog& log = (*this)[id].calls();
    log.start(CallLog::prepare(signature, kAlgorithm, 0), log.started() + 1);
  }

  /// The member is blocked on another in some other group, until that fails.
  void hold_up(MemberId id, MemberId by) {
    (*this)[id].set_awaited(LaneId::messages, {by}, now_);
    members_[id].coordinator.forgo(++other_groups_, Error(ErrorCode::timeout, "", {by}));
    run(25ms);
    (*this)[id].set_awaited(LaneId::messages, {}, now_);
  }

  /// The member has waited for another for 10 s.
  void time_out(MemberId id, MemberId awaited, LaneId lane = LaneId::collectives) {
    (*this)[id].report(TimedOut{lane, "a call", {awaited}, 10s, (*this)[id].recoveries()});
    run(100ms);
  }

  Coordinator& coordinator(MemberId id) { return members_[id].coordinator; }
  void freeze(MemberId id) { members_[id].running = false; }

  /// Its links close, after what it has sent.
  void kill(MemberId id) {
    freeze(id);
    members_[id].flood(Gossip{.exit_notices = {members_[id].liveness_page}});
    for (const Member& other : members_) links_[{id, other.id}].emplace_back();
  }

  /// `after_each` sees a member after each event there.
  void run(
      Milliseconds duration, const std::function<void(MemberId)>& after_each = [](MemberId) {}) {
    for (const Instant end = now_ + duration; now_ < end; now_ += 25ms) {
      for (Member& member : members_) {
        if (member.running) member.coordinator.advance(now_);
      }
      while (!links_.empty()) {
        const auto link = std::next(links_.begin(), static_cast<long>(random_() % links_.size()));
        const auto [from, to] = link->first;
        const std::optional<ControlMessage> message = link->second.front();
        link->second.pop_front();
        if (link->second.empty()) links_.erase(link);
        Member& member = members_[to];
        if (!member.running) continue;
        message ? member.coordinator.on_message(from, *message, now_)
                : member.coordinator.on_link_lost(from, "died");
        member.coordinator.advance(now_);
        after_each(to);
      }
    }
  }

  void expect_errors(ErrorCode code, const std::vector<MemberId>& culprits,
                     const std::vector<std::string>& phrases) {
    for (const Member& member : members_) {
      if (!member.running) continue;
      ASSERT_TRUE(member.monitor->aborted()) << "member " << member.id;
      expect_error(member.monitor->error(), code, culprits, phrases);
    }
  }

 private:
  struct Member final : ControlIo {
    Member(Simulation& in, const MemberConfig& config)
        : simulation(in), id(config.self), coordinator(config, *this, *in.observer_, in.log_) {}

    void send(MemberId to, const ControlMessage& message) override {
      simulation.links_[{id, to}].emplace_back(message);
    }
    void flood(const ControlMessage& message) override {
      for (const Member& other : simulation.members_) {
        if (other.id != id) send(other.id, message);
      }
    }
    void record(const ExitNotice& exit_notice) override { liveness_page = exit_notice; }
    void on_roster(const std::shared_ptr<const Roster>& /*roster*/,
                   const Decision& /*cause*/) override {}
    void retire_connections(std::uint64_t /*connections*/, bool /*must_deliver*/) override {}
    void on_admitters(const std::shared_ptr<const Roster>& /*roster*/,
                      const std::vector<MemberId>& /*members*/) override {}
    void on_out() override { running = false; }

    Simulation& simulation;
    MemberId id;
    ExitNotice liveness_page;
    Coordinator coordinator;
    std::shared_ptr<GroupMonitor> monitor;
    bool running = true;
  };

  Log log_;
  std::shared_ptr<Observer> observer_ = std::make_shared<Observer>();
  std::mt19937 random_;
  Instant now_;
  GroupId other_groups_ = 1;
  std::deque<Member> members_;
  std::map<std::pair<MemberId, MemberId>, std::list<std::optional<ControlMessage>>> links_;
};

TEST(Neighbours, AreMutualAndFew) {
  for (const int size : {1, 2, 3, 7, 64, 100}) {
    const auto roster = roster_of(size);
    for (MemberId member = 0; member < size; ++member) {
      const std::set<MemberId> neighbours = neighbours_of(member, *roster);
      EXPECT_LE(neighbours.size(), 14U);
      EXPECT_FALSE(neighbours.contains(member));
      for (const MemberId other : neighbours)
        EXPECT_TRUE(neighbours_of(other, *roster).contains(member));
    }
  }
}

TEST(Coordinator, MembersThatAllWaitForEachOtherAskOnlyAFew) {
  constexpr int kSize = 40;
  Simulation job(kSize, 0);
  for (MemberId member = 0; member < kSize; ++member) {
    std::vector<MemberId> others = roster_of(kSize)->members();
    std::erase(others, member);
    job.call(member);
    job[member].report(LongWait{others});
  }
  std::vector<int> heard(kSize);
  job.run(25ms, [&](MemberId member) { ++heard[member]; });
  EXPECT_THAT(heard, ::testing::Each(2 * QueryLimiter::kMembersPerSecond)) << "queries and answers";
}

TEST(QueryLimiter, AllWhoAreAwaitedAreAskedInTurnWhetherNamedTogetherOrOneByOne) {
  const std::vector<MemberId> awaited = roster_of(30)->members();
  for (const std::size_t together : {awaited.size(), std::size_t{1}}) {
    QueryLimiter limiter(30);
    std::set<MemberId> ever;
    for (Instant now; now < Instant(4s); now += 1s) {
      std::set<MemberId> asked;
      for (std::size_t first = 0; first < awaited.size(); first += together) {
        for (const MemberId member :
             limiter.choose(std::span(awaited).subspan(first, together), now))
          asked.insert(member);
      }
      EXPECT_EQ(asked.size(), QueryLimiter::kMembersPerSecond);
      ever.merge(asked);
    }
    EXPECT_EQ(ever.size(), awaited.size());
  }
}

TEST(Coordinator, AllBlameTheFirstDeathThoughEachSurvivorDiesOfItAtOnce) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const int size = 2 + static_cast<int>(seed % 23);
    const MemberId victim = static_cast<int>(seed * 7) % size;
    Simulation job(size, seed);
    int told = 0;
    job.kill(victim);
    job.run(25ms, [&](MemberId member) {
      if (!job[member].aborted()) return;
      expect_error(job[member].error(), ErrorCode::peer_failed, {victim});
      job.kill(member);
      ++told;
    });
    EXPECT_EQ(told, size - 1);
  }
}

TEST(Coordinator, ADeathWhileClosingBreaksTheGroupOnAllOrNone) {
  Simulation job(4, 1);
  job[1].set_departure(0, {.released = true});
  job[2].set_departure(0, {.released = true});
  job.kill(0);
  job.run(25ms);
  job.expect_errors(ErrorCode::peer_failed, {0}, {"died"});
}

TEST(Coordinator, AMemberThatIsStillClosingAGroupHasNoSayInItsLaterEpochs) {
  Simulation job(5, 1, /*elastic=*/true);
  job[0].latch().note_return(1);
  job.coordinator(0).close(1, {{{2, 0}}, 10s}, [](const SharedView&) {}, {});
  job.kill(4);
  // Member 2 stops before it can release member 0, which the first verdict has dropped.
  job.run(25ms, [&](MemberId member) {
    if (job.coordinator(member).membership().decisions() == 1) job.freeze(2);
  });
  job.coordinator(1).membership().accuse(2, true, "was stopped");
  job.run(25ms);

  const auto changes = job[1].take_news(LaneId::collectives).epoch_changes;
  ASSERT_EQ(changes.size(), 2U);
  EXPECT_THAT(changes[1].view->members, ::testing::ElementsAre(1, 3));
  EXPECT_EQ(changes[1].view->epoch, 2U);
}

TEST(Coordinator, AMismatchWaitsForALateRankToDecideTheMajority) {
  Simulation job(3, 1);
  job.call(0, {.collective = Collective::all_reduce, .type = DataType::f32, .count = 1025});
  job.call(1, {.collective = Collective::all_reduce, .type = DataType::f32, .count = 1024});
  job[0].report(LongWait{{1}});
  job.run(500ms);
  EXPECT_FALSE(job[0].aborted());
  job.call(2, {.collective = Collective::all_reduce, .type = DataType::f32, .count = 1024});
  job.run(200ms);
  job.expect_errors(ErrorCode::mismatch, {0},
                    {"all_reduce #1: rank 0 (host, pid 7) passed 1025 x f32, the other 2 ranks "
                     "passed 1024 x f32."});
}

TEST(Coordinator, AMismatchIsTracedToTheCallWhereItBegan) {
  Simulation job(4, 1);
  for (MemberId member = 0; member < 4; ++member) {
    job.call(member);
    job.call(member, {.collective = Collective::broadcast, .root = member == 2 ? 2 : 0});
    for (int later = 0; later < 10; ++later) job.call(member);
  }
  job[1].report(UnexpectedMessage{2, "unexplained"});
  job.run(100ms);
  job.expect_errors(ErrorCode::mismatch, {2}, {"broadcast #2", "root 2", "root 0"});
}

TEST(Coordinator, ALongWaitAloneIsNoError) {
  Simulation job(3, 1);
  job.call(0);
  job[0].report(LongWait{{1, 2}});
  job.run(5s);
  EXPECT_FALSE(job[0].aborted());
}

TEST(Coordinator, ATimeoutBlamesAMemberThatDoesNotAnswer) {
  Simulation job(4, 1);
  for (MemberId member = 0; member < 4; ++member) job.call(member);
  job.freeze(2);
  job[0].report(TimedOut{LaneId::collectives, "barrier #1", {3}, 10s, 0});
  job.run(2s);
  job.expect_errors(ErrorCode::timeout, {2},
                    {"barrier #1", "10 s", "rank 2 (host, pid 7) does not answer"});
}

TEST(Coordinator, AMemberThatWasItselfHeldUpHasATimeoutToCatchUp) {
  Simulation job(3, 1);
  job.call(0);
  job.call(2);
  job.hold_up(1, 2);
  job.time_out(0, 1);
  EXPECT_FALSE(job[0].aborted());
  EXPECT_EQ(job[0].recoveries(), 1) << "the wait begins again";
  job.run(10s);
  job.time_out(0, 1);
  job.expect_errors(ErrorCode::timeout, {1}, {"has not made the call"});
}

TEST(Coordinator, AMemberThatIsHeldUpAgainAndAgainIsLateInTheEnd) {
  Simulation job(2, 1);
  job.call(0);
  int timeouts = 0;
  for (; !job[0].aborted() && timeouts < 10; ++timeouts) {
    job.run(10s);
    job.hold_up(1, 0);
    job.time_out(0, 1);
  }
  EXPECT_EQ(timeouts, 4);
}

TEST(Coordinator, MessagesOfAMemberThatHasLeftAreAwaitedOnlyUntilTheTimeout) {
  Simulation job(3, 1, /*elastic=*/true);
  job[0].set_departure(1, {.released = true, .messages = 3});
  job.time_out(0, 1, LaneId::messages);
  EXPECT_EQ(job[0].departure(1)->messages, 0);
  for (MemberId member = 0; member < 3; ++member) EXPECT_FALSE(job[member].aborted());
}

TEST(Coordinator, ALinkThatBreaksBetweenLivingMembersEvictsOne) {
  Simulation job(3, 1);
  job[0].report(BrokenLink{1, 1, "Connection reset by peer"});
  job.run(2s);
  job.expect_errors(ErrorCode::peer_failed, {1}, {"Connection reset by peer"});
  expect_error(job[1].error(), ErrorCode::evicted, {1}, {"Connection reset by peer"});
}

}  // namespace
}  // namespace collectives::testing
