// Options::interrupted and Options::while_waiting.
#include <collectives/collectives.h>

#include <thread>

#include "support/ranks.hpp"

namespace collectives::testing {
namespace {

/// It comes true at the third question after `armed` has, so a wait must keep asking.
Options interruptible(Options options, const std::atomic<bool>& armed) {
  options.interrupted = [&armed, asked = std::make_shared<std::atomic<int>>(0)] {
    return armed && ++*asked >= 3;
  };
  return options;
}

/// Rank 0 is interrupted in `wait`, for which rank 1 does nothing.
void expect_death_by_interruption(const RankBody& wait, const std::string& account) {
  const JobSpec job;
  const Counter ended;
  Processes processes;
  processes.start([&] {
    std::atomic<bool> armed = false;
    Communicator comm = job.join(0, interruptible(job.options(0), armed));
    expect_working(comm);
    ended.wait_for(1);
    armed = true;
    wait(comm);
    ended.add();
  });
  processes.start([&] {
    Communicator comm = job.join(1);
    expect_working(comm);
    ended.meet(2);
    std::array never{0};
    expect_error(error_of([&] { comm.receive(never, 0); }), ErrorCode::peer_failed, {0}, {account});
  });
}

TEST(Interruption, AbandonsAnyCall) {
  std::array value{0};
  for (const RankBody& call : std::initializer_list<RankBody>{
           [](Communicator& comm) { comm.barrier(); },
           [](Communicator& comm) { comm.barrier_async().wait(); },
           [&](Communicator& comm) { comm.receive(value, 1); },
       }) {
    expect_death_by_interruption(
        [&](Communicator& comm) {
          expect_error(error_of([&] { call(comm); }), ErrorCode::peer_failed, {0});
        },
        "abandoned a call");
  }
}

TEST(Interruption, EndsTheWaitToClose) {
  expect_death_by_interruption(
      [](Communicator& comm) {
        std::array value{0};
        comm.broadcast(value);
        comm = {};
      },
      "left the communicator");
}

TEST(Interruption, ReachesAThreadThatWaitsBehindAnother) {
  const JobSpec job;
  const Counter ended;
  Processes processes;
  processes.start([&] {
    std::atomic<bool> other_drives = false;
    Options options = job.options(0);
    options.interrupted = [&, self = std::this_thread::get_id()] {
      if (std::this_thread::get_id() == self) return other_drives.load();
      other_drives = true;
      return false;
    };
    Communicator comm = job.join(0, options);
    const auto receive = [&](int tag) {
      std::array value{0};
      expect_error(error_of([&] { comm.receive(value, 1, {.tag = tag}); }), ErrorCode::peer_failed,
                   {0}, {"abandoned a call"});
    };
    const std::jthread other(receive, 1);
    wait_until([&] { return other_drives.load(); });
    receive(2);
    ended.add();
  });
  processes.start([&] {
    const Communicator comm = job.join(1);
    ended.wait_for(1);
  });
}

TEST(Interruption, LeavesAnElasticGroupToTheOthers) {
  const JobSpec job{.size = 3, .on_failure = OnFailure::shrink};
  const Counter ended;
  Processes processes;
  processes.start([&] {
    std::atomic<bool> armed = false;
    Communicator comm = job.join(0, interruptible(job.options(0), armed));
    armed = true;
    expect_error(error_of([&] { comm.barrier(); }), ErrorCode::peer_failed, {0});
    ended.add();
  });
  for (const int rank : {1, 2}) {
    processes.start([&] {
      Communicator comm = job.join(rank);
      ended.wait_for(1);
      comm.barrier();  // What rank 0 had sent may be enough for it.
      std::array value{1};
      comm.all_reduce(value);
      EXPECT_EQ(value[0], 2);
    });
  }
}

TEST(Interruption, EndsStartUp) {
  const JobSpec job;
  const std::atomic<bool> armed = true;
  const Error error = error_of([&] { (void)job.join(1, interruptible(job.options(1), armed)); });
  expect_error(error, ErrorCode::bootstrap, {}, {"interrupted"});

  coll_create_options how = COLL_CREATE_OPTIONS_INIT;
  how.size = 2;
  how.rendezvous = job.rendezvous.c_str();
  how.secret = "test";
  coll_options options = COLL_OPTIONS_INIT;
  options.interrupted = [](void* answer) { return *static_cast<int*>(answer); };
  int yes = 1;
  options.interrupted_context = &yes;
  coll_comm* comm = nullptr;
  EXPECT_EQ(coll_create(&how, &options, &comm), COLL_BOOTSTRAP);
  EXPECT_STREQ(coll_last_error(), error.what());
}

TEST(Interruption, EndsANewcomersWaitForTheMembers) {
  const JobSpec job{.size = 1};
  const Counter events;
  Processes processes;
  start_ranks(processes, job, [&](Communicator& comm) {
    events.meet(2);
    std::array state{0};
    EXPECT_FALSE(comm.admit(state).membership_changed);
  });
  processes.start([&] {
    events.wait_for(1);
    const std::atomic<bool> armed = true;
    Options options = interruptible(job.options(0), armed);
    options.join = true;
    Communicator comm = job.join(0, options);
    std::array state{0};
    expect_error(error_of([&] { comm.admit(state); }), ErrorCode::bootstrap, {}, {"interrupted"});
    events.add();
  });
}

TEST(WhileWaiting, IsCalledInACallAndInTheWaitToClose) {
  const JobSpec job;
  const Counter in_call;
  const Counter in_close;
  std::array value{0};
  Processes processes;
  processes.start([&] {
    const Counter* counter = &in_call;
    Options options = job.options(0);
    options.while_waiting = [&] { counter->add(); };
    Communicator comm = job.join(0, options);
    comm.barrier();
    comm.broadcast(value);
    counter = &in_close;
    comm = {};
  });
  processes.start([&] {
    Communicator comm = job.join(1);
    in_call.wait_for(5000);  // That would take minutes if its sleeps grew as others do.
    comm.barrier();
    in_close.wait_for(2);
    EXPECT_EQ(comm.broadcast(value).contributors, 2);
  });
}

}  // namespace
}  // namespace collectives::testing
