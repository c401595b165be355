// The variables by which the ranks of one job find and trust each other: the library's own, and
// those that torchrun would set.
#pragma once

#include <collectives/descriptor.hpp>

#include <string>
#include <vector>

#include "run.hpp"

namespace collectives::cli {

std::string random_hex(std::size_t bytes);

/// Bound but not listening, so that the kernel gives the port to no other program and a rank can
/// still listen there.
Descriptor reserve_port_for_ranks();

struct JobAddresses {
  std::string run_id;
  std::string secret;
  std::string founders_rendezvous;
  std::string newcomers_rendezvous;
  std::string master_address;  ///< Where rank 0 may serve torch's store.
  std::uint16_t master_port = 0;

  /// Draws a rendezvous on this host, and a secret unless the caller has set one.
  static JobAddresses for_one_host(std::uint16_t master_port);
};

class JobEnvironment {
 public:
  explicit JobEnvironment(const RunOptions& options);

  void set_addresses(JobAddresses addresses) { addresses_ = std::move(addresses); }

  /// The whole environment of a process, as NAME=value. `socket` is the name of its RankSocket, or
  /// empty if it has none.
  [[nodiscard]] std::vector<std::string> for_rank(int rank, const std::string& socket) const;

  /// `slot` is its LOCAL_RANK, which no other running process has.
  [[nodiscard]] std::vector<std::string> for_newcomer(int slot, const std::string& socket) const;

  /// It has no RANK or LOCAL_RANK, since it may take any rank.
  [[nodiscard]] std::vector<std::string> for_spare(const std::string& socket) const;

 private:
  [[nodiscard]] std::vector<std::string> for_slot(int slot, const std::string& socket) const;

  const RunOptions& options_;
  std::vector<std::string> shared_;
  JobAddresses addresses_;
};

}  // namespace collectives::cli
