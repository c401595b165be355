#include <gmock/gmock.h>

#include "../support/command.hpp"

namespace collectives::cli {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Version, IsThatOfTheLibrary) {
  EXPECT_EQ(run("collectives --version").output, "collectives " + std::string(version()) + "\n");
}

TEST(Doctor, DescribesTheHost) {
  const Finished result = run("ulimit -Sn 123; collectives doctor");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.output, AllOf(HasSubstr(std::string(version())), HasSubstr("affinity"),
                                   ContainsRegex("reductions +(baseline|avx2|avx512|neon)"),
                                   ContainsRegex("open files +123 "),
                                   ContainsRegex("process_vm_readv +(works|refused)"),
                                   HasSubstr("shm: available"), HasSubstr("tcp: available"),
                                   HasSubstr("lo: 127.0.0.1"), ContainsRegex("problems +none")));
}

TEST(Doctor, SeesARealCpuQuotaAsTheRanksDo) {
  const Finished result = run(R"(
    for top in /sys/fs/cgroup/cpu /sys/fs/cgroup; do
      group=$top/collectives-test-$$
      [ -e $top/cgroup.procs ] && mkdir $group && break
    done || exit 77
    trap 'rmdir $group' EXIT
    echo 50000 >$group/cpu.cfs_quota_us || echo 50000 >$group/cpu.max || exit 77
    sh -c 'echo $$ >$0/cgroup.procs || exit 77
           collectives doctor
           COLLECTIVES_LOG=info collectives run -n 2 -- collectives-bench barrier -n 1 -w 0' $group)");
  if (result.status == 77) GTEST_SKIP() << "no cgroup can be made here: " << result.errors;
  EXPECT_THAT(result.output, ContainsRegex("may use 0.5 .*CPU quota 0.5"));
  EXPECT_THAT(result.errors, HasSubstr("with 4 ranks to a core"));
}

TEST(Doctor, ShowsWhatTheVariablesOfGlooAndNcclChoose) {
  EXPECT_THAT(run("NCCL_SOCKET_IFNAME==lo collectives doctor").output,
              HasSubstr("NCCL_SOCKET_IFNAME==lo: lo between hosts"));
  const std::string stale = "GLOO_SOCKET_IFNAME=none0 collectives doctor --local";
  EXPECT_EQ(run(stale).status, 0);
  EXPECT_THAT(
      run("COLLECTIVES_RANK=0 COLLECTIVES_SIZE=2 COLLECTIVES_RENDEZVOUS=file:///a " + stale).output,
      ContainsRegex("problems +GLOO_SOCKET_IFNAME is \"none0\""));
}

TEST(Doctor, NoGpuIsExplainedAndIsNoProblem) {
  const Finished result =
      run("CUDA_VISIBLE_DEVICES= COLLECTIVES_TRANSPORT=cuda_ipc,shm collectives doctor");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.output,
              AllOf(ContainsRegex("cuda +unavailable: .*(no GPU|no collectives/cuda.so)"),
                    ContainsRegex("cuda_ipc +unavailable")));
}

TEST(Doctor, ListsTheDevicesAndTriesToShareTheirMemory) {
  if (*STAND_IN == 0) GTEST_SKIP() << "the stand-in needs CUDA's headers";
  const std::string command = " LD_PRELOAD=" STAND_IN " collectives doctor";
  EXPECT_THAT(run(command).output,
              AllOf(HasSubstr("stand-in: NO GPU"), ContainsRegex("cuda_ipc +available\n"),
                    HasSubstr("(03000000-0000-0000-0000-000000000000); "
                              "peer access to 0,1,3,4,5,6,7,8,9,10,11,12,13,14,15\n")));
  EXPECT_THAT(run("STAND_IN_FAULT=no_peer_access" + command).output, HasSubstr("no peer access"));
  EXPECT_THAT(
      run("STAND_IN_FAULT=no_import" + command).output,
      ContainsRegex("cuda_ipc +unavailable: device 0: cuMemImport.*: operation not permitted"));
}

TEST(Doctor, NamesTheLauncher) {
  EXPECT_THAT(run("collectives run -n 2 -- collectives doctor").output,
              ContainsRegex("collectives run.*rank 1 of 2"));
  EXPECT_THAT(run("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 collectives doctor").output,
              ContainsRegex("launcher .*mpirun"));
}

TEST(Doctor, SaysWhatToSetUnderALauncherThatTellsTooLittle) {
  for (const std::string mark :
       {"PMIX_RANK=0 PMIX_NAMESPACE=job", "PALS_RANKID=0", "PET_NNODES=2"}) {
    const Finished result = run(mark + " collectives doctor");
    EXPECT_EQ(result.status, 1);
    EXPECT_THAT(result.output, ContainsRegex("problems +" + mark.substr(0, mark.find('=')) +
                                             ".*COLLECTIVES_SIZE"));
  }
}

TEST(Doctor, NeverPrintsTheSecret) {
  const Finished result =
      run("COLLECTIVES_SECRET=swordfish COLLECTIVES_SECERT=swordfish collectives doctor");
  EXPECT_THAT(result.output + result.errors,
              AllOf(HasSubstr("COLLECTIVES_SECRET"), HasSubstr("COLLECTIVES_SECERT"),
                    Not(HasSubstr("swordfish"))));
}

TEST(Doctor, ListsEveryBadSetting) {
  const Finished result =
      run("COLLECTIVES_LOG=loud COLLECTIVES_RANK=x COLLECTIVES_TRANSPORT=pigeon "
          "COLLECTIVES_INTERFACE=nowhere0 collectives doctor");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.output, AllOf(HasSubstr("COLLECTIVES_LOG is \"loud\""),
                                   HasSubstr("COLLECTIVES_RANK is \"x\""),
                                   HasSubstr("names \"pigeon\""), HasSubstr("no such interface")));
}

TEST(Doctor, FindsSettingsThatDoNotFitTogether) {
  const Finished result = run("COLLECTIVES_RANK=0 COLLECTIVES_SIZE=2 collectives doctor");
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.output, ContainsRegex("problems .*COLLECTIVES_RENDEZVOUS"));
}

}  // namespace
}  // namespace collectives::cli
