// For the commands that start a program.
#pragma once

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include "notation/notation.hpp"

namespace collectives::cli {

/// The program and its arguments, of which CLI11 has seen only those before `--`. `after_dashes` is
/// empty, or begins with the dashes.
inline std::vector<std::string> program_words(const CLI::App& flags,
                                              const std::vector<std::string>& after_dashes) {
  std::vector<std::string> words = flags.remaining();
  if (!words.empty() && words.front().starts_with('-')) {
    throw UsageError(fmt::format("{} has no option {}.", flags.get_name(), words.front()));
  }
  if (after_dashes.empty()) return words;
  // If the program was named without `--`, these dashes are an argument of its own.
  const auto first = after_dashes.begin() + (words.empty() ? 1 : 0);
  words.insert(words.end(), first, after_dashes.end());
  return words;
}

}  // namespace collectives::cli
