#include "bootstrap/settings.hpp"

#include <map>
#include <set>

#include "bootstrap/launchers.hpp"
#include "bootstrap/rendezvous_address.hpp"
#include "support/errors.hpp"

namespace collectives::testing {
namespace {

using namespace bootstrap;

using Variables = std::map<std::string, std::string>;

Settings settings_from(const Variables& set, const Options& options = {}) {
  return read_settings(options, [&](const char* name) {
    return set.contains(name) ? std::optional(set.at(name)) : std::nullopt;
  });
}

Variables mpirun(const std::string& job) {
  return {{"OMPI_COMM_WORLD_RANK", "1"},
          {"OMPI_COMM_WORLD_SIZE", "4"},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
          {"PMIX_NAMESPACE", job}};
}

Variables srun(const std::string& hosts, const std::string& step) {
  return {{"SLURM_PROCID", "1"},         {"SLURM_STEP_NUM_TASKS", "4"},
          {"SLURM_STEP_NUM_NODES", "2"}, {"SLURM_STEP_NODELIST", hosts},
          {"SLURM_JOB_ID", "7"},         {"SLURM_STEP_ID", step}};
}

TEST(Settings, NothingSetIsAGroupOfOne) {
  EXPECT_EQ(settings_from({}).size, 1);
  EXPECT_EQ(
      settings_from({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}, {"SLURM_JOB_ID", "7"}}).size, 1);
}

TEST(Settings, AMarkOfALauncherIsNeverAGroupOfOne) {
  for (const Variables& set : std::vector<Variables>{
           {{"PMIX_RANK", "0"}, {"PMIX_NAMESPACE", "job"}},
           {{"PMI_ID", "0"}, {"PMI_PORT", "a:1"}, {"MPI_LOCALNRANKS", "2"}},
           {{"PMI_RANK", "0"}},
           {{"OMPI_COMM_WORLD_RANK", "0"}},
           {{"PALS_RANKID", "0"}, {"PALS_LOCAL_SIZE", "2"}, {"PALS_APID", "7"}},
           {{"ALPS_APP_PE", "0"}},
           {{"PET_NNODES", "2"}, {"PET_NODE_RANK", "0"}, {"PET_NPROC_PER_NODE", "8"}},
           {{"PET_NNODES", "1"}, {"PET_NODE_RANK", "0"}, {"PET_NPROC_PER_NODE", "auto"}},
           {{"PET_NNODES", "1:4"}},
           {{"WORLD_SIZE", "8"}, {"NODE_RANK", "0"}, {"LOCAL_RANK", "0"}},
           {{"LOCAL_RANK", "1"}},
           {{"SLURM_PROCID", "1"}, {"SLURM_NTASKS", "2"}},
           {{"AWS_BATCH_JOB_NUM_NODES", "2"}}}) {
    SCOPED_TRACE(::testing::PrintToString(set));
    expect_error(error_of([&] { settings_from(set); }), ErrorCode::bootstrap, {},
                 {"COLLECTIVES_SIZE", "To run alone"});
    EXPECT_EQ(settings_from(set, {.rank = 0, .size = 1}).size, 1);
    EXPECT_EQ(settings_from(set, {.rank = 1, .size = 2, .rendezvous = "local://x"}).size, 2);
    EXPECT_TRUE(settings_from(set, {.rendezvous = "local://x", .join = true}).join);
  }
}

TEST(Settings, AnInheritedSizeOfOneHidesNoLauncher) {
  const Variables pod{{"RANK", "0"}, {"WORLD_SIZE", "1"}};
  const Variables step{
      {"SLURM_PROCID", "0"}, {"SLURM_STEP_ID", "0"}, {"SLURM_STEP_NUM_TASKS", "1"}};
  const Variables mpirun{{"OMPI_COMM_WORLD_RANK", "0"}, {"OMPI_COMM_WORLD_SIZE", "4"}};
  const Variables pals{{"PALS_RANKID", "0"}, {"PALS_LOCAL_SIZE", "4"}};
  const auto both = [](Variables one, Variables other) {
    one.merge(other);
    return one;
  };
  for (const Variables& set : {both(pod, mpirun), both(pod, pals), both(step, pals)}) {
    SCOPED_TRACE(::testing::PrintToString(set));
    expect_error(error_of([&] { settings_from(set); }), ErrorCode::bootstrap, {},
                 {"is 1, but", "To run alone"});
    EXPECT_EQ(settings_from(set, {.rank = 0, .size = 1}).size, 1);
  }
  EXPECT_EQ(settings_from(both(pod, step)).size, 1);
  EXPECT_EQ(settings_from(both(both(pod, mpirun), {{"TORCHELASTIC_RUN_ID", "a"}})).size, 1);
}

TEST(Settings, WhatALoneProcessMayHaveIsNoMark) {
  for (const Variables& set : std::vector<Variables>{{{"RANK", "16"}},
                                                     {{"LOCAL_RANK", "-1"}},
                                                     {{"WORLD_SIZE", "1"}, {"LOCAL_RANK", "0"}},
                                                     {{"MASTER_ADDR", "a"}, {"MASTER_PORT", "1"}},
                                                     {{"PET_NNODES", "1"}, {"PET_NODE_RANK", "0"}},
                                                     {{"PMIX_MCA_gds", "hash"}}}) {
    EXPECT_EQ(settings_from(set).size, 1) << ::testing::PrintToString(set);
  }
}

TEST(Settings, ALauncherWithoutARendezvousPointLeavesOnlyThatToBeSet) {
  for (const auto& [rank, size] : Variables{{"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
                                            {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
                                            {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                                            {"HOROVOD_RANK", "HOROVOD_SIZE"}}) {
    const Variables set{{rank, "2"}, {size, "3"}};
    expect_error(error_of([&] { settings_from(set); }), ErrorCode::bootstrap, {},
                 {"COLLECTIVES_RENDEZVOUS"});
    const Settings settings = settings_from(set, {.rendezvous = "local://x"});
    EXPECT_EQ(std::pair(settings.rank, settings.size), std::pair(2, 3));
  }
}

TEST(Settings, PalsOnOneHostLacksOnlyTheSize) {
  const auto place = [](const char* job, int size) {
    return settings_from({{"PALS_RANKID", "1"}, {"PALS_LOCAL_SIZE", "2"}, {"PALS_APID", job}},
                         {.size = size})
        .rendezvous;
  };
  EXPECT_NE(place("7", 2), place("8", 2));
  expect_error(error_of([&] { place("7", 4); }), ErrorCode::bootstrap, {},
               {"COLLECTIVES_RENDEZVOUS"});
}

TEST(Settings, AStepOfOneTaskDoesNotHideTheLauncherInsideIt) {
  const auto in_step = [](Variables set) {
    set.insert({{"SLURM_PROCID", "0"},
                {"SLURM_STEP_NUM_TASKS", "1"},
                {"SLURM_STEP_ID", "0"},
                {"COLLECTIVES_RENDEZVOUS", "local://x"}});
    return settings_from(set);
  };
  EXPECT_EQ(in_step({{"PMIX_RANK", "1"}, {"PMIX_NAMESPACE", "prte"}, {kPmixJobSize, "4"}}).size, 4);
  EXPECT_EQ(in_step({{"FLUX_TASK_RANK", "1"}, {"FLUX_JOB_SIZE", "4"}}).size, 4);
  expect_error(error_of([&] { in_step({{"PMI_ID", "1"}, {"PMI_PORT", "a:1"}}); }),
               ErrorCode::bootstrap, {}, {"PMI_ID", "COLLECTIVES_SIZE"});
  EXPECT_EQ(in_step({{"PMIX_RANK", "0"}, {"PMIX_NAMESPACE", "slurm.pmix.7.0"}}).launcher, "srun");
  EXPECT_EQ(in_step({{"PMI_RANK", "0"}, {"PALS_RANKID", "0"}}).launcher, "srun");
}

TEST(Settings, NeitherTheParentNorTheAllocationNamesAJob) {
  for (const Variables& set :
       std::vector<Variables>{{{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"LOCAL_WORLD_SIZE", "2"}},
                              {{"PMI_RANK", "0"},
                               {"PMI_SIZE", "2"},
                               {"MPI_LOCALNRANKS", "2"},
                               {"SLURM_JOB_ID", "7"}}}) {
    expect_error(error_of([&] { settings_from(set); }), ErrorCode::bootstrap, {},
                 {"COLLECTIVES_RENDEZVOUS"});
  }
}

TEST(Settings, AnOptionOverridesOurVariableWhichOverridesTheLaunchers) {
  Variables set = mpirun("1");
  EXPECT_EQ(settings_from(set).rank, 1);
  set["COLLECTIVES_RANK"] = "2";
  EXPECT_EQ(settings_from(set).rank, 2);
  EXPECT_EQ(settings_from(set, {.rank = 3}).rank, 3);
}

TEST(Settings, LaunchersAreTriedInOrder) {
  Variables set{{"COLLECTIVES_RENDEZVOUS", "local://x"}};
  for (const auto& [name, variables] : std::vector<std::pair<std::string, Variables>>{
           {"srun", {{"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "2"}, {"SLURM_STEP_ID", "0"}}},
           {"pmi", {{"PMI_RANK", "1"}, {"PMI_SIZE", "3"}}},
           {"mpirun", mpirun("1")},
           {"torchrun", {{"RANK", "1"}, {"WORLD_SIZE", "5"}}}}) {
    const int size_before = settings_from(set).size;
    set.insert(variables.begin(), variables.end());
    EXPECT_EQ(settings_from(set).launcher, name);
    EXPECT_EQ(settings_from(set).size, size_before + 1);
  }
}

TEST(Settings, EachJobOfALauncherGetsARendezvousOfItsOwn) {
  EXPECT_EQ(settings_from(mpirun("1")).rendezvous, settings_from(mpirun("1")).rendezvous);
  EXPECT_NE(settings_from(mpirun("1")).rendezvous, settings_from(mpirun("2")).rendezvous);
}

TEST(Settings, OnSeveralHostsMpirunAnnouncesTheRendezvousToItsOwnRanksOnly) {
  Variables set = mpirun("1");
  set["OMPI_COMM_WORLD_LOCAL_SIZE"] = "2";
  EXPECT_EQ(settings_from(set).rendezvous, kThroughPmix);
  EXPECT_EQ(settings_from(set, {.rendezvous = "tcp://a:1"}).rendezvous, "tcp://a:1");
  const auto expect_nowhere = [&](const Options& options) {
    expect_error(error_of([&] { settings_from(set, options); }), ErrorCode::bootstrap, {},
                 {"COLLECTIVES_RENDEZVOUS"});
  };
  expect_nowhere({.join = true});
  expect_nowhere({.size = 3});
  set.erase("PMIX_NAMESPACE");
  expect_nowhere({});
}

TEST(Settings, AStepMeetsOnItsFirstHost) {
  for (const auto& [list, first] : Variables{{"a,b", "a"},
                                             {"node[0-1]", "node0"},
                                             {"n[007,012-015],m1", "n007"},
                                             {"gpu-a,gpu-b[1-2]", "gpu-a"},
                                             {"r[2-3]-n[08-09].ib", "r2-n08.ib"}}) {
    EXPECT_EQ(parse_rendezvous(settings_from(srun(list, "0")).rendezvous).at(0).name, first);
  }
  expect_error(error_of([] { settings_from(srun("node[0", "0")); }), ErrorCode::bootstrap, {},
               {"COLLECTIVES_RENDEZVOUS"});
}

TEST(Settings, TheStepsOfAJobHaveDifferentPorts) {
  std::set<std::string> places;
  for (int step = 0; step < 500; ++step) {
    places.insert(settings_from(srun("a,b", std::to_string(step))).rendezvous);
  }
  EXPECT_EQ(places.size(), 500);
}

TEST(Settings, SlurmsOwnPmiIsLeftToMpiButMpichsIsAskedInAStep) {
  Variables set = srun("a,b", "0");
  set.insert({{"PMI_RANK", "1"}, {"PMI_SIZE", "4"}, {"PMI_FD", "9"}});
  EXPECT_EQ(settings_from(set).rendezvous, settings_from(srun("a,b", "0")).rendezvous);
  set["FLUX_TASK_RANK"] = "1";
  EXPECT_EQ(settings_from(set).rendezvous, kThroughPmi);
  set.erase("FLUX_TASK_RANK");
  set["MPI_LOCALNRANKS"] = "2";
  set["SLURM_STEP_NUM_NODES"] = "1";
  EXPECT_EQ(settings_from(set).rendezvous, kThroughPmi);
}

TEST(Settings, TorchrunsOwnPortIsNeverTaken) {
  // Among so many, some hash to their own number.
  for (int port = 20000; port < 29000; ++port) {
    const Settings settings = settings_from({{"RANK", "1"},
                                             {"WORLD_SIZE", "4"},
                                             {"MASTER_ADDR", "fd00::1"},
                                             {"MASTER_PORT", std::to_string(port)},
                                             {"TORCHELASTIC_RUN_ID", "none"}});
    const RendezvousAddress address = parse_rendezvous(settings.rendezvous).at(0);
    ASSERT_EQ(address.name, "fd00::1");
    ASSERT_NE(address.port, port);
  }
}

TEST(Settings, AMasterAtLocalhostIsOpenToOtherHostsOnlyWhereThereMayBeSome) {
  const auto host_with = [](Variables set) {
    set.insert(
        {{"RANK", "0"}, {"WORLD_SIZE", "4"}, {"MASTER_ADDR", "localhost"}, {"MASTER_PORT", "1"}});
    return parse_rendezvous(settings_from(set).rendezvous).at(0).name;
  };
  EXPECT_EQ(host_with({}), "localhost");
  EXPECT_EQ(host_with({{"KUBERNETES_SERVICE_HOST", "a"}}), kThisHost);
  EXPECT_EQ(host_with({{"GROUP_WORLD_SIZE", "2"}, {"MASTER_ADDR", "127.0.0.1"}}), kThisHost);
  EXPECT_EQ(host_with({{"GROUP_WORLD_SIZE", "2"}, {"MASTER_ADDR", "node0"}}), "node0");
}

TEST(Settings, ABadValueIsNamedWithItsVariable) {
  for (const auto& variable :
       std::vector<Variables::value_type>{{"COLLECTIVES_RANK", "one"},
                                          {"COLLECTIVES_JOIN", "maybe"},
                                          {"COLLECTIVES_RANK", "-1"},
                                          {"COLLECTIVES_RANK", "4"},
                                          {"COLLECTIVES_SIZE", "0"},
                                          {"COLLECTIVES_SIZE", "4.5"},
                                          {"COLLECTIVES_SIZE", "99999999999"},
                                          {"COLLECTIVES_RENDEZVOUS", "node1:2000"},
                                          {"COLLECTIVES_TRANSPORT", "shm,,tcp"},
                                          {"COLLECTIVES_LOG", "loud"},
                                          {"OMPI_COMM_WORLD_RANK", "x"}}) {
    Variables set = mpirun("1");
    set[variable.first] = variable.second;
    expect_invalid([&] { settings_from(set); }, {variable.first, variable.second});
  }
  expect_invalid([] { settings_from({{"COLLECTIVES_RANK", "1"}}); }, {"COLLECTIVES_SIZE"});
  expect_invalid([] { settings_from({{"COLLECTIVES_SIZE", "2"}}); }, {"COLLECTIVES_RANK"});
}

TEST(Settings, BlanksCarriageReturnsAndCaseDoNotMatter) {
  const Settings settings = settings_from({{"COLLECTIVES_RANK", "1\r"},
                                           {"COLLECTIVES_SIZE", " 2 "},
                                           {"COLLECTIVES_RENDEZVOUS", "file:///a b\r"},
                                           {"COLLECTIVES_TRANSPORT", "SHM, tcp\r"},
                                           {"COLLECTIVES_LOG", "INFO"}});
  EXPECT_EQ(settings.rank, 1);
  EXPECT_EQ(settings.rendezvous, "file:///a b");
  EXPECT_EQ(settings.transports, (std::vector<std::string>{"shm", "tcp"}));
  EXPECT_EQ(settings.log_level, LogLevel::info);
}

TEST(RendezvousAddress, TakesNamesAddressesAndLists) {
  EXPECT_EQ(parse_rendezvous("tcp://[::1]:29500").at(0).name, "::1");
  EXPECT_EQ(parse_rendezvous("tcp://a:1, b:2").at(1).port, 2);
  for (const char* bad : {"tcp://a", "tcp://:1", "tcp://a:0", "tcp://a:65536", "tcp://::1:2",
                          "tcp://a:1,", "file://relative", "local://", "/a"}) {
    EXPECT_TRUE(parse_rendezvous(bad).empty()) << bad;
  }
}

}  // namespace
}  // namespace collectives::testing
