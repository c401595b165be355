// What has happened in a job, entry by entry. Each launcher writes what it sees on its own host and
// gets a copy of what the others write, so all of them know the whole job and none is special.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "base/clock.hpp"
#include "control/state/observer.hpp"

namespace collectives::cli {

/// Random, so that a launcher and its successor differ. Never 0.
using LauncherId = std::uint64_t;

/// Names the start of a newcomer, before that has an id.
using ArrivalId = std::uint64_t;

namespace entry {

/// A process has become a member.
struct Joined {
  MemberId member = 0;
  std::optional<int> rank{};  ///< If the job replaces ranks.
  std::optional<ArrivalId> arrival{};

  static auto fields(auto& self) { return std::tie(self.member, self.rank, self.arrival); }
};

struct Reported {
  MemberId reporter = 0;
  control::Event event;

  static auto fields(auto& self) { return std::tie(self.reporter, self.event); }
};

/// A newcomer has been started, by a fault of the plan or otherwise.
struct Arrived {
  ArrivalId id = 0;
  std::string kind;
  std::optional<int> fault{};

  static auto fields(auto& self) { return std::tie(self.id, self.kind, self.fault); }
};

/// The leading launcher has chosen a fault's victim, or has found none.
struct Assigned {
  int fault = 0;
  std::optional<MemberId> member{};

  static auto fields(auto& self) { return std::tie(self.fault, self.member); }
};

/// The victim's launcher has seen it carried out.
struct Struck {
  int fault = 0;
  MemberId member = 0;

  static auto fields(auto& self) { return std::tie(self.fault, self.member); }
};

/// A member's process has ended of itself.
struct Exited {
  MemberId member = 0;
  int status = 0;            ///< From wait().
  bool finished = false;     ///< It exited with 0, and was not evicted or to be killed.
  bool interrupted = false;  ///< The user had asked it to end.

  static auto fields(auto& self) {
    return std::tie(self.member, self.status, self.finished, self.interrupted);
  }
};

/// The job has no more use for a member, whose process has been ended or has taken another id.
struct Dismissed {
  MemberId member = 0;

  static auto fields(auto& self) { return std::tie(self.member); }
};

/// A launcher has found that the job cannot go on.
struct Aborted {
  std::string why;
  std::optional<int> status{};  ///< The job's, unless that follows from its members' failures.

  static auto fields(auto& self) { return std::tie(self.why, self.status); }
};

}  // namespace entry

struct Entry {
  using What = std::variant<entry::Joined, entry::Reported, entry::Arrived, entry::Assigned,
                            entry::Struck, entry::Exited, entry::Dismissed, entry::Aborted>;

  std::int64_t time_ns = 0;  ///< On the clock of the launcher that holds or sends the entry.
  What what;

  [[nodiscard]] Instant time() const { return Instant(std::chrono::nanoseconds(time_ns)); }

  static auto fields(auto& self) { return std::tie(self.time_ns, self.what); }
};

/// One launcher's entries, from the one with the number `first`.
struct Excerpt {
  LauncherId author = 0;
  std::uint64_t first = 0;
  std::vector<Entry> entries;

  static auto fields(auto& self) { return std::tie(self.author, self.first, self.entries); }
};

class Journal {
 public:
  /// Hears each entry once, in the order of its author. It may write more.
  using Reader = std::function<void(const Entry&)>;

  /// Entries are kept only if it `is_shared` with other launchers.
  explicit Journal(bool is_shared);

  [[nodiscard]] LauncherId self() const { return self_; }
  void set_reader(Reader reader) { reader_ = std::move(reader); }

  /// The reader has heard it when this returns.
  void write(Entry::What what, Instant time = Clock::now());
  ArrivalId write_arrival(std::string kind, std::optional<int> fault, Instant time = Clock::now());

  /// Takes the entries that it lacks.
  void copy(const Excerpt& excerpt);

  /// By author.
  [[nodiscard]] const std::map<LauncherId, std::vector<Entry>>& entries() const { return entries_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }

 private:
  LauncherId self_;
  bool is_shared_;
  Reader reader_;
  std::map<LauncherId, std::vector<Entry>> entries_;
  std::uint64_t size_ = 0;
};

}  // namespace collectives::cli
