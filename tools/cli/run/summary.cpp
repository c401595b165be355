#include "summary.hpp"

#include <collectives/descriptor.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <fstream>

namespace collectives::cli {
namespace {

std::string span_text(const std::optional<RunSummary::Span>& span) {
  return span ? fmt::format("{:.1f} ms", seconds(*span) * 1000) : "-";
}

template <typename... Cells>
std::string table_line(const Cells&... cells) {
  return fmt::format("  {:>10}  {:<8} {:>6} {:>11} {:>11} {:>10}  {}", cells...);
}

/// What the job's processes are known by.
const char* unit_of(const RunSummary& summary) {
  return summary.replaces_ranks ? "rank" : "member";
}

}  // namespace

int RunSummary::calls_lost() const {
  int total = 0;
  for (const Row& row : rows) total += row.calls_lost;
  return total;
}

int RunSummary::injections_of(int fault) const {
  return static_cast<int>(std::ranges::count(rows, std::optional(fault), &Row::planned));
}

std::string verdict(const RunSummary& summary) {
  if (!summary.length) {
    return fmt::format("the job never formed: no rank finished the library's start-up{}.",
                       summary.plan.faults.empty() ? "" : ", so no fault struck");
  }
  const auto count = [](std::size_t number, std::string_view noun) {
    return fmt::format("{} {}{}", number, noun, number == 1 ? "" : "s");
  };
  return fmt::format("the job {} after {:.2f} s: {} finished, {} lost.",
                     summary.survived ? "succeeded" : "failed", seconds(*summary.length),
                     count(summary.finished.size(), unit_of(summary)),
                     count(summary.calls_lost(), "call"));
}

std::vector<std::string> to_lines(const RunSummary& summary) {
  if (!summary.length) return {verdict(summary)};

  std::vector<std::string> lines;
  if (!summary.rows.empty()) {
    lines.push_back(
        table_line("at", "fault", unit_of(summary), "detect", "recover", "calls lost", "outcome"));
  }
  for (const RunSummary::Row& row : summary.rows) {
    const std::optional<int> who = summary.replaces_ranks ? row.rank : row.member;
    lines.push_back(table_line(fmt::format("{:.3f} s", seconds(row.time)), row.kind,
                               who ? std::to_string(*who) : "-", span_text(row.to_detect),
                               span_text(row.to_recover), row.calls_lost, row.outcome));
  }
  for (int fault = 0; fault < std::ssize(summary.plan.faults); ++fault) {
    if (summary.injections_of(fault) == 0) {
      lines.push_back(fmt::format("{} never struck.", summary.plan.faults[fault].text));
    }
  }
  if (summary.why_given_up) lines.push_back("the job could not recover: " + *summary.why_given_up);
  lines.push_back(verdict(summary));
  return lines;
}

bool write_summary(const RunSummary& summary, const std::string& path) {
  // Not every file system has locks.
  const Descriptor lock(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (lock) flock(lock.get(), LOCK_EX);
  return static_cast<bool>(std::ofstream(path) << to_json(summary) << std::flush);
}

}  // namespace collectives::cli
