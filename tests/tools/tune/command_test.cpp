// collectives-tune as a user runs it. Nothing here depends on what it measures.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "../support/command.hpp"
#include "algorithms/tuning_file.hpp"
#include "device/selection/selection.hpp"
#include "tune/measurements.hpp"

namespace collectives::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string on_ranks(int ranks) {
  return "COLLECTIVES_INTERFACE=lo collectives run --no-tag -n " + std::to_string(ranks) +
         " -- collectives-tune ";
}

std::string contents_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// Such as "shm within_host host 2".
std::vector<std::string> groups_in(const Tuning& tuning) {
  std::vector<std::string> groups;
  for (const LinkTuning& link : tuning.links) {
    for (const GroupTuning& group : link.groups) {
      groups.push_back(algorithms::to_string(link.kind) + " " + std::to_string(group.size));
      EXPECT_FALSE(group.corrections.empty());
    }
  }
  return groups;
}

TEST(TuneCommand, WritesATuningThatItsSavedMeasurementsGiveAgain) {
  const TemporaryFolder folder;
  const std::string file = folder / "site.tuning";
  const Finished measured = run("umask 022; COLLECTIVES_TUNING=" + file + " " + on_ranks(3) +
                                "--time 2s --host-only --transport shm --transport tcp -o " + file +
                                " --save " + folder / "raw");
  ASSERT_EQ(measured.status, 0) << measured.errors;
  EXPECT_THAT(groups_in(algorithms::read_tuning(file)),
              ElementsAre("shm within_host host 2", "shm within_host host 3",
                          "tcp within_host host 2", "tcp within_host host 3"));
  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms{0644});

  const std::string first = contents_of(file);
  std::filesystem::remove(file);
  const Finished again = run("collectives-tune --from " + folder / "raw" + " -o " + file);
  ASSERT_EQ(again.status, 0) << again.errors;
  EXPECT_EQ(contents_of(file), first);
  EXPECT_THAT(again.output, HasSubstr("untuned"));
  EXPECT_THAT(measured.output, HasSubstr(again.output));
}

TEST(TuneCommand, CoversBothPathsOfDeviceBuffersHoweverShortTheTime) {
  if (*STAND_IN == 0) GTEST_SKIP() << "the stand-in needs CUDA's headers";
  const TemporaryFolder folder;
  const Finished result =
      run("LD_PRELOAD=" STAND_IN " " + on_ranks(2) + "--time 1ms -o " + folder / "file");
  ASSERT_EQ(result.status, 0) << result.errors;
  EXPECT_THAT(result.output, HasSubstr("stand-in"));
  const Tuning tuning = algorithms::read_tuning(folder / "file");
  EXPECT_THAT(groups_in(tuning),
              ElementsAre("shm within_host host 2", "cuda_ipc within_host device 2"));
  EXPECT_EQ(tuning.fused.at(0).collective, Collective::all_reduce);
}

TEST(TuneCommand, WithoutSharedDeviceMemoryItMeasuresThePathThatTheSettingsGive) {
  if (*STAND_IN == 0) GTEST_SKIP() << "the stand-in needs CUDA's headers";
  const auto assumed_message_ns = [](const std::string& fused) {
    const TemporaryFolder folder;
    const Finished result =
        run("COLLECTIVES_FUSED=" + fused + " LD_PRELOAD=" STAND_IN " " + on_ranks(2) +
            "--time 1ms --transport tcp -o " + folder / "file" + " --save " + folder / "raw");
    EXPECT_EQ(result.status, 0) << result.errors;
    const Tuning tuning = algorithms::read_tuning(folder / "file");
    EXPECT_THAT(groups_in(tuning),
                ElementsAre("tcp within_host host 2", "tcp within_host device 2"));
    EXPECT_TRUE(tuning.fused.empty());
    return tune::read_surveys(folder / "raw").back().machine.link.message_ns;
  };
  EXPECT_EQ(assumed_message_ns("never") - assumed_message_ns("auto"), device::kLaunchNs);
}

TEST(TuneCommand, RefusesWhatItCannotDoAndLeavesTheOldFile) {
  const TemporaryFolder folder;
  const std::string file = folder / "file";
  std::ofstream(file) << "old";
  std::ofstream(folder / "newer") << "collectives-measurements 2\nend\n";
  std::ofstream(folder / "none") << "collectives-measurements 1\nend\n";
  const std::string tune = "collectives-tune -o " + file;
  expect_refusal("collectives-tune", "-o FILE");
  expect_refusal("collectives-tune -o", "-o needs a value");
  expect_refusal(tune + " --fast", "\"--fast\" is no option");
  expect_refusal(tune + " stray", "\"stray\" is no option");
  expect_refusal(tune + " --time soon", "soon");
  expect_refusal(tune, "two ranks or more");
  expect_refusal(tune + " --from " + folder / "newer", "line 1: the file has version 2");
  expect_refusal(tune + " --from " + folder / "none", "no race to fit");
  expect_refusal(tune + " --from " + file, "would replace the measurements");
  expect_refusal("collectives-tune -o " + folder / "absent/file", "No such file");
  expect_refusal("collectives-tune -o " + folder / "", "not a regular file");

  const Finished unknown = run(on_ranks(3) + "--transport pigeon -o " + file);
  EXPECT_EQ(unknown.status, 2);
  EXPECT_THAT(unknown.errors, HasSubstr("\"pigeon\""));
  EXPECT_EQ(contents_of(file), "old");
}

}  // namespace
}  // namespace collectives::cli
