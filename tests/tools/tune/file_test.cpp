// Reading and writing a tuning.
#include <sys/stat.h>

#include <fstream>
#include <random>

#include "algorithms/tuning_file.hpp"
#include "support/errors.hpp"
#include "support/scratch.hpp"
#include "texts.hpp"

namespace collectives::testing {
namespace {

const std::string kSample = tuning_text(link_lines("shm within_host host") +
                                        "group 2 uncrowded\n"
                                        "chunk_bytes 32768\n"
                                        "all_reduce ring 8 1.5 1024 0.25\n"
                                        "group 4 crowded\n"
                                        "barrier direct 0 2\n"
                                        "fused all_reduce 8 4096\n");

std::string replaced(std::string text, const std::string& part, const std::string& by) {
  return text.replace(text.find(part), part.size(), by);
}

TEST(TuningFile, EveryValueIsRead) {
  const Tuning tuning = algorithms::parse_tuning(kSample, "sample");
  ASSERT_EQ(tuning.links.size(), 1U);
  const auto& [kind, costs, groups] = tuning.links[0];
  EXPECT_EQ(kind, (LinkKind{"shm", false, MemoryKind::host}));
  EXPECT_EQ((std::vector{costs.latency_ns, costs.message_ns, costs.byte_ns, costs.turn_ns,
                         costs.reduce_byte_ns, costs.copy_byte_ns, costs.interface_slowdown}),
            (std::vector{100.0, 20.0, 0.5, 900.0, 0.02, 0.03, 3.0}));
  ASSERT_EQ(groups.size(), 2U);
  EXPECT_EQ(groups[0].chunk_bytes, 32768U);
  EXPECT_EQ(groups[0].corrections.at(0).algorithm, "ring");
  EXPECT_EQ(groups[0].corrections.at(0).points.at(1).bytes, 1024U);
  EXPECT_EQ(groups[0].corrections.at(0).points.at(1).factor, 0.25);
  EXPECT_TRUE(groups[1].size == 4 && groups[1].crowded && !groups[0].crowded);
  EXPECT_TRUE(tuning.fused.at(0).size == 8 && tuning.fused.at(0).bytes == 4096);
}

TEST(TuningFile, TheFingerprintFollowsTheValuesAndNotHowTheyAreWritten) {
  const auto fingerprint = [](const std::string& text) {
    return algorithms::fingerprint_of(algorithms::parse_tuning(text, "sample"));
  };
  std::string from_windows = "\xef\xbb\xbf# by hand\r\n\r\n";
  for (const char letter : kSample)
    from_windows += letter == '\n' ? " \r\n" : std::string(1, letter);
  for (const std::string& same :
       {from_windows, kSample.substr(0, kSample.size() - 1),
        replaced(kSample, " 900", "\t9e2 # ns"),
        algorithms::format_tuning(algorithms::parse_tuning(kSample, "sample"))}) {
    EXPECT_EQ(fingerprint(same), fingerprint(kSample)) << same;
  }
  for (const auto& [part, by] : {std::pair{"900", "901"},
                                 {"32768", "32769"},
                                 {"0.25", "0.26"},
                                 {"4096", "4097"},
                                 {"4 crowded", "4 uncrowded"},
                                 {"shm", "tcp"}}) {
    EXPECT_NE(fingerprint(replaced(kSample, part, by)), fingerprint(kSample)) << by;
  }
}

TEST(TuningFile, DamageIsRefusedWithItsLine) {
  const std::vector<std::array<std::string, 4>> cases{
      {"collectives-tuning", "{\"json\":", "line 1:", "must be collectives-tuning"},
      {"tuning 1", "tuning 2", "line 1:", "has version 2, and this library reads up to version 1"},
      {"within_host", "nearby", "line 2:", "within_host or between_hosts"},
      {"latency_ns 100", "latency_ns nan", "line 3:", "latency_ns is \"nan\""},
      {"latency_ns 100", "latency_ns inf", "line 3:", "latency_ns is \"inf\""},
      {"message_ns 20", "message_ns -20", "line 4:", "message_ns is \"-20\""},
      {"byte_ns 0.5", "byte_ns 0,5", "line 5:", "byte_ns is \"0,5\""},
      {"turn_ns 900\n", "", "line 6:", "must be turn_ns"},
      {"group 2 uncrowded\n", "", "line 10:", "\"group\" must come before"},
      {"32768", "1023", "line 11:", "from 1024 to"},
      {"32768", "32768 bytes", "line 11:", "the end of the line"},
      {"ring", "r\x1bng", "line 12:", "\"r?ng\", but must be one that all_reduce has"},
      {"1024 0.25", "8 0.25", "line 12:", "a size is \"8\""},
      {"1024 0.25", "1024", "line 12:", "a factor is missing"},
      {"0.25", "0", "line 12:", "a factor is \"0\""},
      {"group 4 crowded", "all_reduce ring 8 1", "line 13:", "the same algorithm"},
      {"group 4", "group 2", "line 13:", "must ascend"},
      {"barrier", "hurdle", "line 14:", "\"hurdle\""},
      {"fused all_reduce 8 4096", "link shm within_host host", "line 15:", "the same link"},
      {"end\n", "end\nend\n", "line 17:", "nothing may follow"}};
  for (const auto& damage : cases) {
    expect_invalid(
        [&] { algorithms::parse_tuning(replaced(kSample, damage[0], damage[1]), "mine"); },
        {"mine, " + damage[2], damage[3]});
  }
}

TEST(TuningFile, NoFileThatIsCutShortPasses) {
  for (std::size_t length = 0; length + 1 < kSample.size(); ++length) {
    expect_invalid([&] { algorithms::parse_tuning(kSample.substr(0, length), "cut"); },
                   {"cut, line "});
  }
}

TEST(TuningFile, WhatPassesAfterRandomDamageCanBeWrittenAndReadAgain) {
  SCOPED_TRACE("TEST_SEED=" + std::to_string(test_seed()));
  std::mt19937_64 random(test_seed());
  int passed = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = kSample;
    text[random() % text.size()] =
        trial % 2 == 0 ? static_cast<char>(random()) : "0123456789e-. \n#"[random() % 16];
    std::string written;
    try {
      written = algorithms::format_tuning(algorithms::parse_tuning(text, "damaged"));
    } catch (const Error& error) {
      expect_error(error, ErrorCode::invalid_argument, {}, {"damaged, line "});
      continue;
    }
    ++passed;
    ASSERT_EQ(algorithms::format_tuning(algorithms::parse_tuning(written, "written")), written);
  }
  EXPECT_GT(passed, 0);
}

TEST(TuningFile, WhatIsNoSmallFileIsRefusedByName) {
  const ScratchDirectory folder;
  const std::string pipe = folder.path() / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const std::string huge = folder.path() / "huge";
  std::ofstream(huge) << kSample << std::string(1 << 20, '\n');
  const std::vector<std::pair<std::string, std::string>> cases{
      {folder.path() / "missing", "No such file"},
      {folder.path(), "Is a directory"},
      {pipe, "line 1: the file is empty"},
      {huge, "longer than the limit"}};
  for (const auto& refused : cases) {
    expect_invalid([&] { algorithms::read_tuning(refused.first); },
                   {"COLLECTIVES_TUNING", refused.first, refused.second});
  }
}

}  // namespace
}  // namespace collectives::testing
