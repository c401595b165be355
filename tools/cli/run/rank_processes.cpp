#include "rank_processes.hpp"

#include <fmt/format.h>
#include <unistd.h>

namespace collectives::cli {

std::string RankProcesses::Rank::label() const {
  return fmt::format("{}{}", admitted ? "" : "new", number);
}

pid_t RankProcesses::start_founder(int rank, const std::string& socket) {
  return start({.admitted = true, .number = rank}, environment_.for_rank(rank, socket), rank == 0);
}

pid_t RankProcesses::start_newcomer(int slot, const std::string& socket) {
  return start({.number = ++newcomers_}, environment_.for_newcomer(slot, socket), false);
}

pid_t RankProcesses::start_spare(const std::string& socket) {
  return start({.number = ++newcomers_}, environment_.for_spare(socket), false);
}

void RankProcesses::set_number(pid_t pid, int number) {
  const auto found = ranks_.find(pid);
  if (found == ranks_.end()) return;
  Rank& rank = found->second;
  rank.admitted = true;
  rank.number = number;
  for (const int source : {rank.output_source, rank.error_source}) {
    relay_.retag(source, tag_of(rank));
  }
}

std::optional<std::string> RankProcesses::remove(pid_t pid) {
  const auto entry = ranks_.extract(pid);
  if (!entry) return {};
  const Rank& rank = entry.mapped();
  for (const int source : {rank.output_source, rank.error_source}) relay_.release(source);
  if (!rank.admitted) return fmt::format("newcomer {}", rank.label());
  return fmt::format("{} {}", rank.number < options_.size() ? "rank" : "member", rank.number);
}

std::vector<pid_t> RankProcesses::pids() const {
  std::vector<pid_t> list;
  list.reserve(ranks_.size());
  for (const auto& [pid, rank] : ranks_) list.push_back(pid);
  return list;
}

std::string RankProcesses::labels() const {
  std::map<std::pair<bool, int>, std::string> ordered;
  for (const auto& [pid, rank] : ranks_) ordered[{!rank.admitted, rank.number}] = rank.label();
  std::string text;
  for (const auto& [order, label] : ordered) text.append(text.empty() ? "" : ", ").append(label);
  return text;
}

pid_t RankProcesses::start(Rank rank, std::vector<std::string> environment, bool reads_input) {
  Child child = start_child(options_.command, std::move(environment), reads_input, inherited_);
  rank.output_source = relay_.add(std::move(child.output), STDOUT_FILENO, tag_of(rank));
  rank.error_source = relay_.add(std::move(child.errors), STDERR_FILENO, tag_of(rank));
  ranks_[child.pid] = rank;
  return child.pid;
}

std::string RankProcesses::tag_of(const Rank& rank) const {
  return options_.tag_output ? fmt::format("[{}] ", rank.label()) : "";
}

}  // namespace collectives::cli
