#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "../../tools/support/command.hpp"
#include "algorithms/catalogue.hpp"

namespace collectives::cli {
namespace {

using ::testing::_;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kQuick = " -n 2 -w 0 --batches 1";

std::string bench(int ranks, const std::string& arguments) {
  return "COLLECTIVES_INTERFACE=lo collectives run --no-tag -n " + std::to_string(ranks) +
         " -- collectives-bench " + arguments;
}

nlohmann::json report_of(int ranks, const std::string& arguments) {
  const TemporaryFolder folder;
  const Finished result = run(bench(ranks, arguments + " --json " + folder / "report.json"));
  EXPECT_EQ(result.status, 0) << arguments << "\n" << result.output << result.errors;
  return nlohmann::json::parse(std::ifstream(folder / "report.json"));
}

template <typename T>
std::vector<T> column(const nlohmann::json& report, const char* key) {
  std::vector<T> values;
  for (const auto& result : report["results"]) values.push_back(result[key]);
  return values;
}

TEST(Bench, PrintsTheColumnsOfNcclTestsOnce) {
  const Finished result = run(bench(2, "reduce -b 1K -e 4K -f 4 -d int32 -o max -r 1" + kQuick));
  EXPECT_EQ(result.status, 0) << result.errors;
  std::vector<std::vector<std::string>> lines;
  for (const std::string& line : lines_of(result.output)) lines.push_back(words_of(line));
  EXPECT_THAT(lines, Contains(words_of("# size count type redop root time algbw busbw #wrong "
                                       "time algbw busbw #wrong"))
                         .Times(1));
  EXPECT_THAT(rows_of(result.output),
              ElementsAre(ElementsAre("1024", "256", "i32", "max", "1", _, _, _, "0", _, _, _, "0"),
                          ElementsAre("4096", "1024", _, _, _, _, _, _, "0", _, _, _, "0")));
}

TEST(Bench, RunsAloneAndStepsThroughSizes) {
  const Finished result = run("collectives-bench all_reduce -b 0 -e 1.5K -i 768" + kQuick);
  EXPECT_EQ(result.status, 0) << result.errors;
  std::vector<std::string> sizes;
  for (const auto& row : rows_of(result.output)) sizes.push_back(row.at(0));
  EXPECT_THAT(sizes, ElementsAre("0", "768", "1536"));
}

TEST(Bench, EveryOperationIsRightAndHasItsBusFactor) {
  const std::map<std::string, double> factors{{"all_reduce", 4.0 / 3},
                                              {"reduce_scatter", 2.0 / 3},
                                              {"reduce", 1},
                                              {"broadcast", 1},
                                              {"gather", 2.0 / 3},
                                              {"scatter", 2.0 / 3},
                                              {"all_gather", 2.0 / 3},
                                              {"all_to_all", 2.0 / 3},
                                              {"all_to_all_v", 2.0 / 3},
                                              {"barrier", 1},
                                              {"sendrecv", 1}};
  for (const auto& [operation, factor] : factors) {
    SCOPED_TRACE(operation);
    const auto report =
        report_of(3, (operation + " --sizes 8,300K -r rotate --algorithm all").append(kQuick));
    ASSERT_FALSE(report["results"].empty());
    for (const auto& result : report["results"]) {
      const double gb_s = result["bytes"].get<double>() / result["time_us"].get<double>() / 1e3;
      EXPECT_EQ(result["wrong"], 0);
      EXPECT_DOUBLE_EQ(result["algbw_gb_s"], gb_s);
      EXPECT_DOUBLE_EQ(result["busbw_gb_s"], gb_s * factor);
    }
  }
}

TEST(Bench, ChecksEveryTypeAndReduction) {
  const auto report = report_of(5, "all_reduce --sizes 2K -d all -o all --placement out" + kQuick);
  EXPECT_EQ(column<int>(report, "wrong"), std::vector<int>(6 * 5 + 8 * 7, 0));
}

TEST(Bench, JsonHoldsEveryBatchAndTheirMedian) {
  const auto report = report_of(2, "all_reduce --sizes 8 --batches 3 --transport tcp");
  EXPECT_EQ(report["format"], "collectives-bench");
  EXPECT_EQ(report["version"], 1);
  EXPECT_EQ(report["versions"]["collectives"], version());
  EXPECT_EQ(report["host"]["ranks"], 2);
  EXPECT_EQ(report["settings"]["operation"], "all_reduce");
  EXPECT_THAT(column<bool>(report, "in_place"), ElementsAre(false, true));
  for (const auto& result : report["results"]) {
    std::vector<double> batches = result["batch_us"];
    std::sort(batches.begin(), batches.end());
    EXPECT_THAT(batches, ElementsAre(_, result["time_us"].get<double>(), _));
    EXPECT_EQ(result["transport"], "tcp");
    EXPECT_GE(result["iterations"], 1);
  }
}

TEST(Bench, TimesSingleCallsUpToAsManyAsTheBatchesHeld) {
  for (const auto& [asked, timed] : {std::pair(1, 1), std::pair(7, 7), std::pair(1000, 150)}) {
    const auto report = report_of(2,
                                  "broadcast --sizes 1K -r rotate -n 50 -w 0 --batches 3 "
                                  "--against raise --single-calls " +
                                      std::to_string(asked));
    for (const auto& measured : {report["results"][0], report["results"][0]["peers"]["raise"]}) {
      const auto& single = measured["single_calls"];
      EXPECT_EQ(single["calls"], timed);
      EXPECT_GT(single["median_us"], 0);
      EXPECT_LE(single["median_us"], single["p99_us"]);
      EXPECT_LE(single["p99_us"], single["max_us"]);
      EXPECT_TRUE(timed >= 100 || single["p99_us"] == single["max_us"]);
    }
  }
}

TEST(Bench, RewritesTheInputBeforeEveryCallOfAPeerToo) {
  const std::string command =
      "FAULT=needs_new_input " +
      bench(2,
            "all_reduce --sizes 1K --placement out -n 9 -w 2 -c 0 --single-calls 5 "
            "--against " FAULTY_PEER);
  const Finished rewritten = run(command + " --rewrite");
  EXPECT_EQ(rewritten.status, 0) << rewritten.errors;
  EXPECT_THAT(run(command).errors, HasSubstr("the input is stale"));
}

TEST(Bench, SweepsGroupSizesInOneLaunch) {
  const auto report = report_of(4, "all_gather --sizes 100 --ranks 1,3,4 --placement in" + kQuick);
  EXPECT_THAT(column<int>(report, "ranks"), ElementsAre(1, 3, 4));
  EXPECT_THAT(column<int>(report, "count"), ElementsAre(25, 8, 6));
  EXPECT_THAT(column<int>(report, "bytes"), ElementsAre(100, 96, 96));
}

TEST(Bench, AllAlgorithmsAreThoseOfTheCatalogue) {
  std::vector<std::string> names{"auto"};
  for (const algorithms::Algorithm& row : algorithms::algorithms_for(Collective::broadcast))
    names.emplace_back(row.name);
  const auto report = report_of(2, "broadcast --sizes 1K --algorithm all" + kQuick);
  EXPECT_EQ(column<std::string>(report, "algorithm"), names);
}

TEST(Bench, ARatioIsThePeersTimeOverOurs) {
  const auto report = report_of(
      3, "all_reduce --sizes 1K --ranks 2,3 --placement out --against " FAULTY_PEER + kQuick);
  std::vector<double> ratios;
  for (const auto& result : report["results"]) {
    const auto& peer = result["peers"]["faulty"];
    ratios.push_back(peer["time_us"].get<double>() / result["time_us"].get<double>());
    EXPECT_DOUBLE_EQ(peer["ratio"], ratios.back());
  }
  ASSERT_EQ(ratios.size(), 2);
  const double mean = std::sqrt(ratios[0] * ratios[1]);
  EXPECT_NEAR(report["summaries"][0]["geometric_mean"], mean, mean * 1e-9);
  EXPECT_DOUBLE_EQ(report["summaries"][0]["worst_ratio"], std::min(ratios[0], ratios[1]));
}

TEST(Bench, RacesOnePolicyAgainstTheOther) {
  const auto report = report_of(
      3, "all_reduce --sizes 8,300K --ranks 2,3 --on-failure shrink --against raise" + kQuick);
  EXPECT_EQ(report["settings"]["on_failure"], "shrink");
  ASSERT_EQ(report["results"].size(), 8);
  for (const auto& result : report["results"]) {
    EXPECT_EQ(result["wrong"], 0);
    EXPECT_EQ(result["peers"]["raise"]["wrong"], 0);
    EXPECT_GT(result["peers"]["raise"]["ratio"], 0);
  }
  EXPECT_EQ(report["summaries"].size(), 2);
}

TEST(Bench, OneWrongElementOnOneRankFailsTheRun) {
  const std::string command =
      bench(3, "all_reduce --sizes 100K --placement out --against " FAULTY_PEER + kQuick);
  for (const std::string fault : {"flips_a_bit", "stops_short", "writes_its_input"}) {
    const Finished result = run(("FAULT=" + fault + " ").append(command));
    EXPECT_EQ(result.status, 1) << fault;
    EXPECT_THAT(result.output, HasSubstr("Out of bounds values : 1 FAILED")) << fault;
  }
}

TEST(Bench, RefusesBadFlags) {
  const std::string command = "collectives-bench all_reduce ";
  expect_refusal("collectives-bench", "operation is required");
  expect_refusal("collectives-bench allreduce", "no operation 'allreduce'");
  expect_refusal("collectives-bench reduce -r 1", "root 1 is not in a group of 1");
  expect_refusal(command + "-b 2K -e 1K", "above the last");
  expect_refusal(command + "-b 1Q", "'1Q' is not a size");
  expect_refusal(command + "-f 1", "--stepfactor");
  expect_refusal(command + "-i 0", "sizes");
  expect_refusal(command + "-n 0", "--iters");
  expect_refusal(command + "--sizes 8 -b 8", "excludes");
  expect_refusal(command + "--sizes 100000G", "do not fit");
  expect_refusal(command + "-d f128", "no type 'f128'");
  expect_refusal(command + "-d i32 -o avg", "avg is not defined for i32");
  expect_refusal(command + "-r first", "'rotate'");
  expect_refusal(command + "--ranks 2", "the job has 1");
  expect_refusal(command + "--algorithm chain", "two_shot");
  expect_refusal(command + "--transport pigeon", "no transport 'pigeon'");
  expect_refusal(command + "--against nobody", "no peer 'nobody'");
  expect_refusal(command + "--against mpi,mpich", "two MPIs");
  expect_refusal(command + "--against oneccl,gloo,openmpi5",
                 "Time openmpi5 and oneccl in separate");
  expect_refusal(command + "--json /dev/null/report", "cannot write /dev/null/report");
}

TEST(Bench, ARefusalIsPrintedByOneRank) {
  for (const char* flags : {"--bogus", "--ranks 9", "--json /dev/null/report"}) {
    const Finished result = run(bench(3, std::string("all_reduce ") + flags));
    EXPECT_EQ(result.status, 2);
    EXPECT_THAT(lines_of(result.errors), Contains(HasSubstr("collectives-bench: ")).Times(1));
  }
}

}  // namespace
}  // namespace collectives::cli
