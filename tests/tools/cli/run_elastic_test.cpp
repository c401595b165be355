// `collectives run` with --elastic, --respawn and --fault, on the program in trainer.cpp.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <csignal>
#include <fstream>

#include "../support/command.hpp"

namespace collectives::cli {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class ElasticJob {
 public:
  /// `script` runs in a shell before the trainer.
  ElasticJob(int ranks, const std::string& flags, const std::string& settings,
             const std::string& script = "")
      : command_("export COLLECTIVES_INTERFACE=lo FOLDER=" + folder_ / "" +
                 "; exec collectives run -n " + std::to_string(ranks) + " --summary " +
                 folder_ / "summary.json" + " " + flags + " -- sh -c '" + script +
                 " exec cli_test_trainer founders=" + std::to_string(ranks) + " " + settings +
                 "'") {}

  /// Keeps the trainer going until allow_end().
  static constexpr const char* kHeld = "export STOP_FILE=$FOLDER/stop;";
  void allow_end() const { std::ofstream(folder_ / "stop").flush(); }

  [[nodiscard]] pid_t launcher() const { return command_.pid(); }
  void await_error(const std::string& words) { command_.await_error(words); }

  /// Waits until the member has been admitted.
  pid_t pid_of(int member) {
    const std::string start = "member " + std::to_string(member) + " pid ";
    for (std::size_t count = 1;; ++count) {
      const std::string line = command_.await_lines(count).at(count - 1);
      if (line.find(start) != std::string::npos) return std::stoi(words_of(line).back());
    }
  }

  /// Fails the test unless the launcher and its summary both give `status`.
  nlohmann::json finish(int status) {
    result = command_.finish();
    EXPECT_EQ(result.status, status) << result.output << result.errors;
    const auto summary = nlohmann::json::parse(std::ifstream(folder_ / "summary.json"));
    EXPECT_EQ(summary["status"], status);
    EXPECT_EQ(summary["survived"], status == 0);
    return summary;
  }

  Finished result;

 private:
  TemporaryFolder folder_;
  Command command_;
};

/// Such as "kill 2".
std::vector<std::string> faults_in(const nlohmann::json& summary) {
  std::vector<std::string> faults;
  for (const auto& fault : summary["faults"]) {
    faults.push_back(fault["kind"].get<std::string>() + " " + fault["member"].dump());
  }
  return faults;
}

TEST(RunElastic, APlannedKillThatTheJobSurvivesIsASuccess) {
  ElasticJob job(3, "--elastic --grace 0 --fault kill:0@100ms", "left=1");
  const auto summary = job.finish(0);
  EXPECT_EQ(summary["format"], "collectives-run");
  EXPECT_EQ(summary["version"], 1);
  EXPECT_EQ(summary["finished"], nlohmann::json({1, 2}));
  ASSERT_THAT(faults_in(summary), ElementsAre("kill 0"));

  const auto& kill = summary["faults"][0];
  EXPECT_EQ(kill["planned"], "kill:0@100ms");
  EXPECT_GE(kill["time_s"], 0.1);
  EXPECT_GT(kill["detect_ms"], 0);
  EXPECT_GE(kill["agree_ms"], kill["detect_ms"]);
  EXPECT_GE(kill["recover_ms"], kill["agree_ms"]);
  EXPECT_EQ(kill["calls_lost"], 0);
  EXPECT_THAT(job.result.errors, AllOf(HasSubstr("calls lost"), HasSubstr("the job succeeded")));
}

TEST(RunElastic, AKillInAGivenCallCostsOneCall) {
  // Calls 2 to 11 are all-gathers. The others may finish the one that the victim is in, and then
  // lose the next.
  ElasticJob job(3, "--elastic --fault kill:1@call=6", "left=1 gathers=10");
  const auto summary = job.finish(0);
  ASSERT_THAT(faults_in(summary), ElementsAre("kill 1"));
  EXPECT_EQ(summary["calls_lost"], 1);
}

TEST(RunElastic, AFrozenMemberIsEvictedAndEndedWithTheJob) {
  ElasticJob job(3, "--elastic --fault freeze:2@call=5", "left=1 heartbeat_ms=1000");
  const pid_t victim = job.pid_of(2);
  const auto summary = job.finish(0);
  ASSERT_THAT(faults_in(summary), ElementsAre("freeze 2"));
  EXPECT_GT(summary["faults"][0]["recover_ms"], 500);
  EXPECT_THAT(job.result.errors, Not(HasSubstr("killed by signal")));
  EXPECT_EQ(state_of(victim), 'X');
}

TEST(RunElastic, AThawedMemberMayFailWithEvicted) {
  ElasticJob job(3, "--elastic --fault freeze:2@100ms+3s", "left=1 heartbeat_ms=1000",
                 ElasticJob::kHeld);
  // The victim may be frozen before it has printed anything.
  job.await_error("exited with status 3");
  job.allow_end();
  EXPECT_THAT(faults_in(job.finish(0)), ElementsAre("freeze 2"));
  EXPECT_THAT(job.result.errors, AllOf(HasSubstr("[2] evicted"), HasSubstr("rank 2 (pid ")));
}

TEST(RunElastic, AThawedMemberThatRejoinsGetsItsNewIdAsItsTag) {
  ElasticJob job(3, "--elastic --fault freeze:2@call=5+3s", "joined=1 rejoin=1 heartbeat_ms=1000");
  EXPECT_THAT(faults_in(job.finish(0)), ElementsAre("freeze 2", "rejoin 3"));
  EXPECT_THAT(job.result.output, HasSubstr("[3] done with 3"));
}

TEST(RunElastic, AHungMemberIsEvictedAfterTheTimeout) {
  ElasticJob job(3, "--elastic --fault hang:1@call=5", "left=1 timeout_ms=1000");
  const auto summary = job.finish(0);
  EXPECT_THAT(faults_in(summary), ElementsAre("hang 1"));
  EXPECT_EQ(summary["finished"], nlohmann::json({0, 2}));
}

TEST(RunElastic, ShortPausesAndDelaysCostOnlyTime) {
  ElasticJob job(3,
                 "--fault freeze:0@call=2+200ms --fault hang:1@call=6+200ms "
                 "--fault slow:2@call=10+20ms --fault kill:0@1h",
                 "steps=20");
  const auto summary = job.finish(0);
  EXPECT_THAT(faults_in(summary), ElementsAre("freeze 0", "hang 1", "slow 2"));
  for (const auto& fault : summary["faults"]) EXPECT_EQ(fault["outcome"], "stayed in the job");
  EXPECT_GT(summary["duration_s"], 0.2 + 0.2 + 15 * 0.02);
  EXPECT_THAT(job.result.errors, HasSubstr("kill:0@1h never struck"));
}

TEST(RunElastic, ANewcomerIsTaggedByItsIdOnceAdmitted) {
  for (const std::string when : {"10ms", "call=7"}) {
    ElasticJob job(2, "--fault join@" + when, "joined=1",
                   "echo ${COLLECTIVES_JOIN-0}/$COLLECTIVES_RANK/$COLLECTIVES_SIZE;");
    const auto summary = job.finish(0);
    ASSERT_THAT(faults_in(summary), ElementsAre("join 2"));
    EXPECT_GT(summary["faults"][0]["recover_ms"], 0);
    EXPECT_THAT(lines_of(job.result.output),
                AllOf(Contains("[1] 0/1/2"), Contains("[new1] 1//"), Contains("[new1] waiting"),
                      Contains("[2] done with 3")));
  }
}

TEST(RunElastic, ANewcomerThatComesTooLateIsNoFailure) {
  ElasticJob job(2, "--fault join@0s", "",
                 std::string(ElasticJob::kHeld) +
                     R"([ -z "$COLLECTIVES_JOIN" ] || { touch $STOP_FILE; exec sleep 600; };)");
  EXPECT_THAT(faults_in(job.finish(0)), ElementsAre("join null"));
  EXPECT_THAT(job.result.errors, Not(HasSubstr("killed by signal")));
}

TEST(RunElastic, RandomKillsSpareTheLastMemberAndFollowTheSeed) {
  const auto victims = [](int seed) {
    ElasticJob job(4, "--elastic --fault kill:any@mtbf=5ms --seed " + std::to_string(seed),
                   "left=3 steps=2000");
    const auto summary = job.finish(0);
    EXPECT_EQ(summary["finished"].size(), 1);
    return faults_in(summary);
  };
  const std::vector<std::string> first = victims(1);
  EXPECT_EQ(first.size(), 3);
  EXPECT_EQ(victims(1), first);
  EXPECT_NE(victims(2), first);
}

TEST(RunElastic, AnUnplannedDeathIsListedAndForgivenOnceTheJobHasRecovered) {
  ElasticJob job(3, "--elastic --grace 0", "left=1");
  kill(job.pid_of(1), SIGKILL);
  const auto summary = job.finish(0);
  ASSERT_THAT(faults_in(summary), ElementsAre("death 1"));
  EXPECT_EQ(summary["faults"][0]["planned"], nullptr);
  EXPECT_GT(summary["faults"][0]["recover_ms"], 0);
}

TEST(RunElastic, AMemberThatLeavesInOrderWithAnErrorFailsTheJob) {
  ElasticJob job(3, "--respawn", "left=1 resigns=1");
  EXPECT_EQ(job.finish(7)["finished"], nlohmann::json({0, 2}));
  EXPECT_THAT(job.result.output, Not(HasSubstr("waiting")));
}

TEST(RunElastic, AJobThatDoesNotSurviveFails) {
  ElasticJob raises(3, "--respawn --fault kill:1@call=5", "raise=1 steps=1000000000");
  raises.finish(128 + SIGKILL);
  EXPECT_THAT(raises.result.errors, HasSubstr("the job failed"));

  ElasticJob(2, "--elastic --fault kill:0@call=5 --fault kill:1@call=9", "steps=1000000000")
      .finish(128 + SIGKILL);
  ElasticJob(1, "--elastic --fault freeze:0@10ms", "steps=1000000000").finish(1);
}

TEST(RunElastic, WithoutTheFlagAKillEndsTheJob) {
  ElasticJob job(3, "--grace 0 --fault kill:1@call=5", "steps=1000000000");
  job.finish(128 + SIGKILL);
  EXPECT_THAT(job.result.errors, HasSubstr("ending the ranks that still run: 0, 2."));
}

TEST(RunElastic, AFounderThatFailsInStartUpEndsTheJob) {
  ElasticJob job(2, "--respawn --grace 0", "", "[ $COLLECTIVES_RANK = 0 ] || exit 5;");
  EXPECT_EQ(job.finish(5)["formed"], false);
}

TEST(RunElastic, AProgramWithoutTheLibraryNeverForms) {
  const Finished result = run("collectives run -n 2 --elastic --fault kill:0@0s -- true");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(lines_of(result.errors), ElementsAre(HasSubstr("the job never formed")));
}

TEST(RunElastic, OnlyAnOverseenJobHearsOfTheLauncher) {
  EXPECT_EQ(run("COLLECTIVES_LAUNCHER=outer COLLECTIVES_JOIN=1 collectives run -n 1 --no-tag -- "
                "sh -c 'echo $COLLECTIVES_LAUNCHER$COLLECTIVES_JOIN'")
                .output,
            "\n");
  EXPECT_THAT(run("collectives run -n 1 --elastic -- collectives doctor").output,
              Not(HasSubstr("is no setting")));
  expect_refusal("collectives run -n 1 --summary s.json -- true", "--summary needs");
  expect_refusal("collectives run -n 1 --elastic --summary /dev/null/s -- true", "cannot write");
}

TEST(RunRespawn, TheJobOutlivesAllItsFounders) {
  ElasticJob job(2, "--respawn", "left=2 joined=2");
  kill(job.pid_of(0), SIGKILL);
  job.pid_of(2);
  kill(job.pid_of(1), SIGKILL);
  const auto summary = job.finish(0);
  EXPECT_THAT(faults_in(summary), ElementsAre("death 0", "respawn 2", "death 1", "respawn 3"));
  EXPECT_EQ(summary["finished"], nlohmann::json({2, 3}));
}

TEST(RunRespawn, ANewcomerIsAMemberAlthoughAnotherDiesAsItEnters) {
  ElasticJob job(3, "--respawn --fault kill:2@call=5", "raise=1 shrinks=1 joined=2 $DOOM",
                 R"(if [ "$COLLECTIVES_RANK" = 0 ]; then DOOM=dies_at_join=1; fi;)");
  const auto summary = job.finish(0);
  EXPECT_THAT(faults_in(summary), ElementsAre("kill 2", "respawn 3", "death 0", "respawn 4"));
  EXPECT_EQ(summary["finished"], nlohmann::json({1, 3, 4}));
}

TEST(RunRespawn, ANewcomerGetsAFreeLocalRankAndNoWayToTorchsStore) {
  ElasticJob job(
      3, "--respawn --fault kill:1@call=5 --fault join@call=9", "joined=2",
      R"([ -z "$COLLECTIVES_JOIN" ] || echo $LOCAL_RANK $RANK/$WORLD_SIZE$MASTER_ADDR;)");
  job.finish(0);
  EXPECT_THAT(job.result.output, AllOf(HasSubstr("] 1 1/3\n"), HasSubstr("] 3 3/4\n")));
}

TEST(RunRespawn, TheEvictedProcessAndItsChildrenAreGoneBeforeTheNewcomerStarts) {
  ElasticJob job(3, "--respawn --fault freeze:2@call=5", "joined=1 heartbeat_ms=1000",
                 R"(if [ "$COLLECTIVES_RANK" = 2 ]; then sleep 600 & echo $$ $! >$FOLDER/pids; fi;)"
                 R"(if [ -n "$COLLECTIVES_JOIN" ]; then for pid in $(cat $FOLDER/pids); do)"
                 R"( [ -e /proc/$pid ] || echo gone; done; fi;)");
  EXPECT_THAT(faults_in(job.finish(0)), ElementsAre("freeze 2", "respawn 3"));
  EXPECT_THAT(lines_of(job.result.output), Contains("[new1] gone").Times(2));
}

TEST(RunRespawn, ACrashLoopIsGivenUp) {
  ElasticJob job(3, "--respawn", "crashes_from=2", ElasticJob::kHeld);
  job.await_error("no other takes their place");
  job.allow_end();
  EXPECT_THAT(faults_in(job.finish(0)), AllOf(Contains("death 6"), Not(Contains("respawn 7"))));
}

TEST(RunRespawn, PlannedKillsAreNoCrashLoop) {
  ElasticJob job(3, "--respawn --fault kill:any@mtbf=20ms", "joined=20");
  job.finish(0);
  EXPECT_THAT(job.result.errors, Not(HasSubstr("no other takes")));
}

TEST(RunRespawn, AnInterruptedJobStartsNoOne) {
  ElasticJob job(3, "--respawn", "steps=1000000000");
  for (const int member : {0, 1, 2}) job.pid_of(member);
  kill(job.launcher(), SIGTERM);
  EXPECT_THAT(faults_in(job.finish(128 + SIGTERM)), Not(Contains(HasSubstr("respawn"))));
}

// tests/cluster/hosts_test.py has the cases that need hosts of their own.
TEST(RunHosts, LaunchersThatAnotherHasStartedFormOneJobWithFaults) {
  const TemporaryFolder folder;
  const Finished result = run(
      "COLLECTIVES_INTERFACE=lo collectives run -n 3 --no-tag -- collectives run --hosts 3 -n 1 "
      "--respawn --fault kill:2@call=5 --fault kill:0@50ms --summary " +
      folder / "summary.json" + " -- cli_test_trainer founders=3 left=2 joined=2");
  ASSERT_EQ(result.status, 0) << result.errors;
  const auto summary = nlohmann::json::parse(std::ifstream(folder / "summary.json"));
  EXPECT_THAT(faults_in(summary), AllOf(Contains("kill 0"), Contains("kill 2")));
  EXPECT_EQ(summary["finished"], nlohmann::json({1, 3, 4}));
  EXPECT_THAT(lines_of(result.errors), Contains(HasSubstr("the job succeeded")).Times(1));
}

TEST(RunHosts, ALauncherThatCannotKnowItsPlaceIsRefused) {
  const std::string run_two = " collectives run --hosts 2 -n 1 ";
  expect_refusal(run_two + "true", "which host this is");
  expect_refusal(run_two + "--host-index 2 true", "must be from 0 to 1");
  expect_refusal(run_two + "--host-index 1 true", "nowhere to meet");
  expect_refusal("JOB_COMPLETION_INDEX=2" + run_two + "true", "JOB_COMPLETION_INDEX is \"2\"");
  expect_refusal(
      "SLURM_PROCID=0 SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=8 "
      "SLURM_STEP_NUM_NODES=1" +
          run_two + "true",
      "srun has started 8 processes");
  expect_refusal("collectives run --host-index 0 -n 1 true", "--hosts");
  expect_refusal("collectives run --hosts 1000 -n 1000 true", "at most 65536");
}

}  // namespace
}  // namespace collectives::cli
