// How a job fared. docs/commands.md defines each figure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "faults/fault.hpp"

namespace collectives::cli {

struct RunSummary {
  using Span = Clock::duration;

  struct Row {
    std::string kind;
    std::optional<int> planned{};  ///< The index of its fault in the plan.
    std::optional<MemberId> member{};
    Span time{};  ///< Since the job formed. The spans below start there.
    std::optional<Span> to_detect{};
    std::optional<Span> to_agree{};
    std::optional<Span> to_recover{};
    int calls_lost = 0;
    std::string outcome{};

    // In a job that replaces ranks.
    std::optional<int> rank{};
    std::optional<MemberId> successor{};

    std::optional<int> host{};  ///< The index of one that was lost.
  };

  int founders = 0;
  int hosts = 1;
  FaultPlan plan;
  std::optional<Span> length{};  ///< Empty if the job never formed.
  bool survived = false;
  int status = 0;
  std::vector<MemberId> finished{};
  std::vector<Row> rows{};

  bool replaces_ranks = false;
  int spares = 0;
  std::vector<int> finished_ranks{};
  std::optional<std::string> why_given_up{};

  [[nodiscard]] int calls_lost() const;
  [[nodiscard]] int injections_of(int fault) const;
};

/// One line, with which to_lines() ends.
std::string verdict(const RunSummary& summary);

std::vector<std::string> to_lines(const RunSummary& summary);
std::string to_json(const RunSummary& summary);

/// As JSON. The launchers of other hosts may be writing the same file. Sets errno if it fails.
bool write_summary(const RunSummary& summary, const std::string& path);

}  // namespace collectives::cli
