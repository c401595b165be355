#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "../support/command.hpp"

namespace collectives::cli {
namespace {

nlohmann::json simulate(const std::string& arguments) {
  const Finished result = run("collectives simulate --json " + arguments);
  EXPECT_EQ(result.status, 0) << result.errors;
  return nlohmann::json::parse(result.output);
}

double predicted_us(const std::string& arguments) {
  return simulate(arguments)["results"].at(0)["time_us"].get<double>();
}

TEST(Simulate, ReportsEveryAlgorithmInEveryCell) {
  const auto json = simulate("all_gather --preset nvlink-ib --ranks 16,4 --sizes 8,1M --type half");
  EXPECT_EQ(json["format"], "collectives-simulation");
  EXPECT_EQ(json["version"], 1);
  EXPECT_EQ(json["prediction"], true);
  EXPECT_EQ(json["operation"], "all_gather");
  EXPECT_EQ(json["type"], "f16");
  EXPECT_EQ(json["preset"], "nvlink-ib");
  EXPECT_EQ(json["cluster"]["ranks_per_host"], 8);

  std::map<std::pair<int, long>, std::vector<std::string>> raced;
  std::vector<std::pair<int, long>> selected;
  for (const auto& result : json["results"]) {
    const std::pair<int, long> cell(result["ranks"], result["bytes"]);
    raced[cell].push_back(result["algorithm"]);
    if (result["selected"]) selected.push_back(cell);
    EXPECT_GT(result["time_us"], 0);
    EXPECT_EQ(result["method"], "exact");
  }
  EXPECT_EQ(selected, (decltype(selected){{4, 8}, {4, 1 << 20}, {16, 8}, {16, 1 << 20}}));
  for (const auto& [cell, names] : raced) {
    EXPECT_THAT(names, ::testing::ElementsAre("direct", "bruck", "ring", "two_level"));
  }
}

TEST(Simulate, FlagsReplaceThePresetsFigures) {
  const std::string call =
      "broadcast --preset nvlink-ethernet -n 2 --sizes 1000 --algorithm direct";
  const auto figures = [](const std::string& link) {
    return link + "-latency-ns 5000" + link + "-message-ns 200" + link + "-byte-ns 0.1" + link +
           "-bandwidth 2";
  };
  constexpr double kLaunchUs = 5;
  constexpr double kPcieUs = 2;
  EXPECT_DOUBLE_EQ(predicted_us(call + figures(" --local")), kLaunchUs + 6.1);
  EXPECT_DOUBLE_EQ(predicted_us(call + figures(" --network") + " --ranks-per-host 1"),
                   kLaunchUs + 2 * kPcieUs + 6.1);
  EXPECT_DOUBLE_EQ(predicted_us(call + figures(" --local") + " --slow-rank 1:2"), kLaunchUs + 6.9);
}

TEST(Simulate, SelectsWhatExplainDoesOverTheHostTransports) {
  for (const std::string preset : {"shm", "tcp"}) {
    const auto explained = nlohmann::json::parse(run("collectives explain all_reduce -n 6 --bytes "
                                                     "3M --ranks-per-core 1 --json --transport " +
                                                     preset)
                                                     .output);
    const auto json = simulate("all_reduce -n 6 --sizes 3M --preset " + preset);
    for (const auto& result : json["results"]) {
      EXPECT_EQ(result["selected"], result["algorithm"] == explained["selected"]) << result;
    }
  }
}

TEST(Simulate, ReportsTheLaunchAndPcieOnlyForDevices) {
  const std::string call = "all_reduce -n 2 --sizes 8 --preset ";
  const auto cluster = simulate(call + "nvlink-ib")["cluster"];
  EXPECT_EQ(cluster.at("launch_ns"), 5000);
  EXPECT_EQ(cluster.at("pcie_latency_ns"), 2000);
  EXPECT_EQ(cluster.at("pcie_bandwidth_gb_s"), 50);
  EXPECT_TRUE(simulate(call + "shm")["cluster"].at("launch_ns").is_null());
  EXPECT_THAT(run("collectives simulate " + call + "nvlink-ib").output,
              ::testing::ContainsRegex("one launch of 5000 ns\nPCIe.*2000 ns; 50 GB/s"));
}

TEST(Simulate, SelectsWhatExplainDoesOnOneHostOfDevices) {
  for (const std::string size : {"256K", "257K", "1G"}) {
    const auto explained = nlohmann::json::parse(
        run("collectives explain all_reduce -n 8 --device cuda --json --bytes " + size).output);
    const auto json = simulate("all_reduce -n 8 --preset nvlink-ib --sizes " + size);
    for (const auto& result : json["results"]) {
      EXPECT_EQ(result["selected"], result["algorithm"] == explained["selected"]) << result;
    }
  }
}

TEST(Simulate, SaysThatItPredictsAndByWhichMethod) {
  const Finished result = run(
      "collectives simulate all_reduce --preset nvlink-ib -n 8,1024 --sizes 1K --algorithm ring");
  EXPECT_EQ(result.status, 0) << result.errors;
  EXPECT_THAT(result.output, ::testing::StartsWith("A prediction"));
  EXPECT_THAT(result.output, ::testing::ContainsRegex(" 8 +1 KiB +ring +[0-9.]+ +exact"));
  EXPECT_THAT(result.output, ::testing::ContainsRegex("1024 +1 KiB +ring +[0-9.]+ +scaled_ranks"));
}

TEST(Simulate, RefusesBadArguments) {
  expect_refusal("collectives simulate all_reduce", "--preset");
  expect_refusal("collectives simulate all_reduce --preset wifi", "Choose from nvlink-ib");
  expect_refusal("collectives simulate all_to_all_v --preset shm", "simulate all_to_all");
  const std::string start = "collectives simulate all_reduce --preset nvlink-ib ";
  expect_refusal(start + "--ranks 16384,16385", "from 1 to 16384");
  expect_refusal(start + "--sizes 8,many", "'many' is not a size");
  expect_refusal(start + "--sizes ''", "'' is not a size");
  expect_refusal(start + "--algorithm bruck", "Name one of");
  expect_refusal(start + "--slow-rank 8:2", "not in a group of 8");
  for (const char* slow : {"3", "3:", "3:0.5", "3:nan", "3:2x"}) {
    expect_refusal(start + "--slow-rank " + slow, "is not a slow rank");
  }
  expect_refusal(start + "--network-bandwidth 0", "--network-bandwidth");
  expect_refusal(start + "--local-latency-ns nan", "--local-latency-ns");
  expect_refusal(start + "--ranks-per-host 0", "from 1 to 72");
  expect_refusal(start + "--chunk 0", "--chunk cannot be 0");
}

}  // namespace
}  // namespace collectives::cli
