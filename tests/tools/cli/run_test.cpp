#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>
#include <set>

#include "../support/command.hpp"

namespace collectives::cli {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using ::testing::UnorderedElementsAre;

/// The command for ranks that run `script`, in which $R is the rank.
std::string job(const std::string& flags, const std::string& script) {
  return "collectives run " + flags + " -- sh -c 'R=$COLLECTIVES_RANK; " + script + "'";
}

std::vector<pid_t> numbers_in(const std::vector<std::string>& lines) {
  std::vector<pid_t> numbers;
  for (const std::string& line : lines) {
    for (const std::string& word : words_of(line)) numbers.push_back(std::stoi(word));
  }
  return numbers;
}

bool all_in_state(const std::vector<pid_t>& pids, char state) {
  return std::ranges::all_of(pids, [&](pid_t pid) { return state_of(pid) == state; });
}

/// Prints the pids of the rank, its child, and a descendant that has left its session and parent.
const std::string kFamily = "sleep 600 & echo $$ $! $(setsid sleep 600 >/dev/null & echo $!); ";

TEST(Run, GivesEachRankItsPlace) {
  const Finished result = run("COLLECTIVES_RANK=9 " + job("-n 3", "echo $R/$COLLECTIVES_SIZE"));
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(lines_of(result.output), UnorderedElementsAre("[0] 0/3", "[1] 1/3", "[2] 2/3"));
  EXPECT_EQ(result.errors, "");
}

TEST(Run, EachJobHasItsOwnRendezvousAndSecret) {
  const std::string line = job("-n 2 --no-tag", "echo $COLLECTIVES_RENDEZVOUS $COLLECTIVES_SECRET");
  std::set<std::string> words;
  for (int launch = 0; launch < 2; ++launch) {
    const std::vector<std::string> lines = lines_of(run(line).output);
    ASSERT_THAT(lines, ElementsAre(StartsWith("local://"), lines.at(0)));
    for (const std::string& word : words_of(lines[0])) words.insert(word);
  }
  EXPECT_EQ(words.size(), 4);
  EXPECT_THAT(run("COLLECTIVES_SECRET=mine " + line).output, HasSubstr(" mine\n"));
}

TEST(Run, SetsTorchsVariablesInPlaceOfAnOuterJobs) {
  const Finished result =
      run("unset OMP_NUM_THREADS; RANK=9 TORCHELASTIC_USE_AGENT_STORE=True " +
          job("-n 2 --no-tag",
              "echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $MASTER_ADDR "
              "$TORCHELASTIC_USE_AGENT_STORE $OMP_NUM_THREADS"));
  EXPECT_THAT(lines_of(result.output),
              UnorderedElementsAre("0/2 0/2 127.0.0.1 False 1", "1/2 1/2 127.0.0.1 False 1"));
  EXPECT_EQ(run("OMP_NUM_THREADS=4 " + job("-n 2 --no-tag", "echo $OMP_NUM_THREADS")).output,
            "4\n4\n");
}

TEST(Run, JobsThatRunAtOnceHaveDifferentMasterPorts) {
  const std::string line = "exec " + job("-n 2 --no-tag", "echo $MASTER_PORT; exec sleep 600");
  Command first(line);
  Command second(line);
  const std::vector<std::string> ports = first.await_lines(2);
  EXPECT_EQ(ports.at(0), ports.at(1));
  EXPECT_NE(second.await_lines(2).at(0), ports.at(0));
}

TEST(Run, APythonScriptOrModuleNeedsNoInterpreterNamed) {
  const TemporaryFolder folder;
  const std::string start =
      "cd " + folder / "" + "; PYTHON_EXEC=echo collectives run -n 1 --no-tag ";
  ASSERT_EQ(run("cd " + folder / "" +
                R"(; touch a.py b.py; printf '#!/bin/sh\necho itself' >c.py; chmod +x b.py c.py)")
                .status,
            0);
  EXPECT_EQ(run(start + "a.py -m -n 3").output, "-u a.py -m -n 3\n");
  EXPECT_EQ(run(start + "-- ./b.py").output, "-u ./b.py\n");
  EXPECT_EQ(run(start + "./c.py").output, "itself\n");
  EXPECT_EQ(run(start + "-m a.b --lr 1").output, "-u -m a.b --lr 1\n");
  EXPECT_EQ(run(start + "missing.py").status, 127);
}

TEST(Run, PassesArgumentsUnchanged) {
  const std::string program = "printf '<%s>' -n '' --help -- '[a,b]' 'c d'";
  for (const char* launcher :
       {"collectives run -n 1 --no-tag -- ", "collectives run -n 1 --no-tag "}) {
    EXPECT_EQ(run(launcher + program).output, "<-n><><--help><--><[a,b]><c d>");
  }
}

TEST(Run, LeavesAffinitySignalMaskAndLimitsAsItFoundThem) {
  const std::string program =
      "grep -hE 'Cpus_allowed:|SigBlk|SigIgn|open files' /proc/self/status /proc/self/limits";
  EXPECT_EQ(run("ulimit -Sn 99; exec collectives run -n 1 --no-tag -- " + program).output,
            run("ulimit -Sn 99; exec " + program).output);
}

TEST(Run, OnlyRankZeroReadsInput) {
  const std::string script = "echo $R:$(if [ -p /dev/stdin ]; then cat; else cat; echo no; fi)";
  EXPECT_THAT(lines_of(run("echo word | " + job("-n 2 --no-tag", script)).output),
              UnorderedElementsAre("0:word", "1:no"));
}

TEST(Run, RefusesBadFlags) {
  expect_refusal("collectives run -- true", "--ranks is required");
  expect_refusal("collectives run -n 0 -- true", "'0' is not a number from 1");
  expect_refusal("collectives run -n 2", "needs a program");
  expect_refusal("collectives run -n 2 --bogus -- true", "no option --bogus");
  expect_refusal("collectives run -n 2 --grace nan -- true", "--grace");
  expect_refusal("collectives", "name a command");
  expect_refusal("collectives walk", "walk");
}

TEST(RunOutput, KeepsStreamsApartAndAnUnfinishedLine) {
  const Finished result = run(job("-n 1", R"(printf "a\n\nb"; printf c >&2)"));
  EXPECT_EQ(result.output, "[0] a\n[0] \n[0] b\n");
  EXPECT_EQ(result.errors, "[0] c\n");
}

TEST(RunOutput, NeverMixesLines) {
  // Each line is longer than a pipe holds, and the two streams share one pipe.
  const std::string script = R"(line() { head -c 100000 /dev/zero | tr "\0" $R; echo; }; )"
                             "for i in 1 2 3 4 5; do line & line >&2; wait; done";
  const std::vector<std::string> lines = lines_of(run(job("-n 4", script) + " 2>&1").output);
  ASSERT_EQ(lines.size(), 40);
  for (const std::string& line : lines) {
    const char rank = line.at(1);
    EXPECT_TRUE(line == std::string({'[', rank, ']', ' '}) + std::string(100'000, rank));
  }
}

TEST(RunOutput, PassesBinaryBytesUnchangedWithoutTags) {
  const TemporaryFolder folder;
  const std::string file = folder / "random";
  EXPECT_EQ(run("head -c 3000000 /dev/urandom >" + file + "; " +
                job("-n 1 --no-tag", "cat " + file) + " | cmp - " + file)
                .status,
            0);
}

TEST(RunOutput, AnEndlessLineTakesBoundedMemory) {
  // The rank's parent is the process that carries its output.
  const Finished result = run(
      "ASAN_OPTIONS=quarantine_size_mb=1 " +
      job("-n 1", "head -c 128000000 /dev/zero; grep VmHWM /proc/$PPID/status >&2") + " | wc -c");
  EXPECT_EQ(std::stol(result.output), 128'000'000 + std::string("[0] \n").size());
  EXPECT_LT(std::stol(words_of(result.errors).at(2)), 100'000) << "KiB";
}

TEST(RunOutput, AReaderThatLeavesEndsAJobThatKeepsWriting) {
  const Finished result = run("(" + job("-n 2", "exec yes") + "; echo status $? >&2) | head -n 1");
  EXPECT_THAT(result.output, HasSubstr("] y\n"));
  EXPECT_THAT(result.errors, HasSubstr("status 141"));
}

TEST(RunOutput, WorksWithClosedStreams) {
  const Finished result = run(job("-n 1", "cat; echo a; echo b >&2") + " <&- >&-");
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.errors, "[0] b\n");
}

TEST(RunOutput, AFullDiskIsReportedOnce) {
  const Finished result = run(job("-n 2", "seq 100000") + " >/dev/full");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(lines_of(result.errors), ElementsAre(HasSubstr("No space left")));
}

TEST(RunFailure, AProgramThatCannotRunGivesOneMessage) {
  const Finished missing = run("collectives run -n 4 -- ./no-such-program");
  EXPECT_EQ(missing.status, 127);
  EXPECT_THAT(lines_of(missing.errors), ElementsAre(HasSubstr("cannot run './no-such-program'")));

  const Finished folder = run("collectives run -n 4 -- /");
  EXPECT_EQ(folder.status, 126);
  EXPECT_THAT(lines_of(folder.errors), ElementsAre(HasSubstr("Permission denied")));
}

TEST(RunFailure, TooFewDescriptorsNamesTheLimit) {
  if (TESTS_ARE_SANITIZED) GTEST_SKIP() << "sanitizers need descriptors of their own";
  const Finished result = run("ulimit -n 32; collectives run -n 32 -- sleep 600");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(lines_of(result.errors), ElementsAre(HasSubstr("RLIMIT_NOFILE")));
}

TEST(RunFailure, TheFirstFailureGivesTheStatusAndOthersGetToSpeak) {
  Command command(
      "exec " +
      job("-n 2 --grace 600", R"(trap "echo bye >&2; exit 1$R" USR1; echo $$; sleep 600 & wait)"));
  std::vector<std::string> lines = command.await_lines(2);
  std::sort(lines.begin(), lines.end());
  for (const int rank : {1, 0}) {
    const pid_t pid = std::stoi(lines[rank].substr(4));
    kill(pid, SIGUSR1);
    ASSERT_TRUE(eventually([&] { return kill(pid, 0) != 0; }));
  }
  const Finished result = command.finish();
  EXPECT_EQ(result.status, 11);
  EXPECT_THAT(lines_of(result.errors),
              ElementsAre("[1] bye", AllOf(HasSubstr("rank 1"), HasSubstr("exited with status 11")),
                          "[0] bye", HasSubstr("rank 0")));
}

TEST(RunFailure, AKilledRankEndsEvenThoseThatIgnoreSigterm) {
  Command command("exec " + job("-n 2 --grace 0 --no-tag", "trap \"\" TERM; " + kFamily + "wait"));
  const std::vector<pid_t> pids = numbers_in(command.await_lines(2));
  kill(pids.front(), SIGKILL);
  const Finished result = command.finish();
  EXPECT_EQ(result.status, 128 + SIGKILL);
  EXPECT_THAT(lines_of(result.errors),
              ElementsAre(HasSubstr("killed by signal 9"), HasSubstr("ending the ranks")));
  EXPECT_TRUE(all_in_state(pids, 'X'));
}

// As one that is stuck in a driver would, a traced process stays until its tracer lets it go.
TEST(RunFailure, AProcessThatOutlivesSigkillIsNamedAndLeftBehind) {
  Command command("exec " + job("-n 2 --grace 0 --no-tag", "echo $$; exec sleep 600"));
  const std::vector<pid_t> pids = numbers_in(command.await_lines(2));
  if (ptrace(PTRACE_SEIZE, pids.back(), 0, 0) != 0) GTEST_SKIP() << "it needs ptrace";
  kill(pids.front(), SIGKILL);
  const Finished result = command.finish();
  waitpid(pids.back(), nullptr, __WALL);
  EXPECT_EQ(result.status, 128 + SIGKILL);
  EXPECT_THAT(result.errors, HasSubstr("pid " + std::to_string(pids.back()) + " has outlived"));
}

TEST(RunSignals, EachReachesEveryRank) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
    const std::string script =
        "trap \"echo got; exit\" " + std::to_string(signal) + "; echo ready; sleep 600 & wait";
    Command command("exec " + job("-n 2 --no-tag", script));
    command.await_lines(2);
    kill(command.pid(), signal);
    EXPECT_EQ(command.finish().output, "ready\nready\ngot\ngot\n") << "signal " << signal;
  }
}

TEST(RunSignals, AnInterruptedJobEndsQuietly) {
  Command command("exec " + job("-n 2", "echo ready; exec sleep 600"));
  command.await_lines(2);
  kill(-command.pid(), SIGTERM);
  const Finished result = command.finish();
  EXPECT_EQ(result.status, 128 + SIGTERM);
  EXPECT_EQ(result.errors, "");
}

TEST(RunSignals, StopAndContinueReachTheWholeJob) {
  Command command("exec " + job("-n 2 --no-tag", "sleep 600 & echo $$ $!; wait"));
  std::vector<pid_t> pids = numbers_in(command.await_lines(2));
  pids.push_back(command.pid());
  kill(command.pid(), SIGTSTP);
  EXPECT_TRUE(eventually([&] { return all_in_state(pids, 'T'); }));
  kill(command.pid(), SIGCONT);
  EXPECT_TRUE(eventually([&] { return all_in_state(pids, 'S'); }));
}

TEST(RunSignals, ArePassedOnWhileNoOneReadsTheOutput) {
  Command command("exec " + job("-n 1 --no-tag", "echo $$; exec yes"));
  const pid_t rank = std::stoi(command.await_lines(1).front());
  ASSERT_TRUE(eventually([&] { return state_of(rank) == 'S'; }));
  kill(command.pid(), SIGTERM);
  EXPECT_TRUE(eventually([&] { return all_in_state({rank, command.pid()}, 'X'); }));
}

TEST(RunOrphans, NoneOutlivesAJobThatSucceeds) {
  const Finished result = run(job("-n 2 --no-tag", kFamily));
  const std::vector<pid_t> pids = numbers_in(lines_of(result.output));
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(pids.size(), 6);
  EXPECT_TRUE(all_in_state(pids, 'X'));
}

TEST(RunOrphans, NoneOutlivesSigkillToTheLauncherOrItsGroup) {
  for (const int sign : {1, -1}) {
    Command command("exec " + job("-n 2 --no-tag", kFamily + "wait"));
    const std::vector<pid_t> pids = numbers_in(command.await_lines(2));
    kill(sign * command.pid(), SIGKILL);
    EXPECT_TRUE(eventually([&] { return all_in_state(pids, 'X'); }));
  }
}

TEST(RunOrphans, NoneOutlivesSigkillToTheSupervisor) {
  Command command("exec " + job("-n 1 --no-tag", "echo $PPID; " + kFamily + "wait"));
  const std::vector<pid_t> pids = numbers_in(command.await_lines(2));
  kill(pids.front(), SIGKILL);
  const Finished result = command.finish();
  EXPECT_EQ(result.status, 128 + SIGKILL);
  EXPECT_THAT(result.errors, HasSubstr("supervisor"));
  EXPECT_TRUE(all_in_state(pids, 'X'));
}

}  // namespace
}  // namespace collectives::cli
