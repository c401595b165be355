// The sends and receives of a chaos run. Each is posted when its object is made, on the same
// members everywhere, and may be finished after those have changed.
#pragma once

#include <future>
#include <list>
#include <set>

#include "shared_state.hpp"

namespace collectives::testing::chaos {

/// One end of a message, whose length follows from the key, and its words from the sender too.
struct Message {
  Message(Word message_key, MemberId other) : key(message_key), peer(other) {
    data.resize(std::array<std::size_t, 6>{0, 1, 6, 2048, 2049, 70'000}[key % 6]);
  }

  void fill(MemberId sender) {
    const Word salt = mix(key, sender);
    for (std::size_t i = 0; i < data.size(); ++i) data[i] = salt * (i + 1);
  }

  void expect_from(MemberId sender) const {
    const Word salt = mix(key, sender);
    for (std::size_t i = 0; i < data.size(); ++i) {
      if (data[i] != salt * (i + 1)) FAIL() << "element " << i << " from member " << sender;
    }
  }

  Word key;
  MemberId peer;
  std::vector<Word> data;
  Request request;
};

/// What the patterns below share.
class Pattern {
 protected:
  Pattern(Communicator& comm, SharedState& shared)
      : comm_(comm),
        shared_(shared),
        members_(members_of(comm)),
        rank_(comm.rank()),
        is_elastic_(comm.options().on_failure == OnFailure::shrink) {}

  [[nodiscard]] int size() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] bool is_lost_message(const Error& error) const {
    return is_elastic_ && error.code() == ErrorCode::peer_failed;
  }

  /// Returns whether it got through. In an elastic group, only its own peer's failure can stop it.
  bool attempt(const Message& message, const std::function<void()>& transfer) const {
    try {
      transfer();
      return true;
    } catch (const Error& error) {
      // Any other error is the group's, and is judged where that is caught.
      if (!is_lost_message(error) ||
          !std::ranges::equal(error.culprits(), std::array{message.peer}))
        throw;
      shared_.expect_just(error);
      ++shared_.lost_messages;
      return false;
    }
  }
  bool wait_for(Message& message) const {
    return attempt(message, [&] { message.request.wait(); });
  }

  Communicator& comm_;
  SharedState& shared_;
  const std::vector<MemberId> members_;
  const int rank_;
  const bool is_elastic_;
};

/// Each member sends a few messages to one some ranks further on. Every ring has the same two tags,
/// so that a message from an earlier one would be taken, and found wrong.
class Ring : Pattern {
 public:
  Ring(Communicator& comm, Word key, SharedState& shared) : Pattern(comm, shared) {
    KeyedRandom random(key);
    const int distance = random.below(size());
    to_ = (rank_ + distance) % size();
    from_ = (rank_ + size() - distance) % size();
    for (int count = 1 + random.below(5); count > 0; --count) {
      const Word message_key = random.word();
      sends_.emplace_back(message_key, members_[to_]).fill(members_[rank_]);
      receives_.emplace_back(message_key, members_[from_]);
    }
    mix(key, members_[rank_]) % 3 == 0 ? run_on_two_threads() : post();
  }

  void finish() {
    for (; !receives_.empty(); receives_.pop_back()) {
      if (wait_for(receives_.back())) receives_.back().expect_from(members_[from_]);
    }
    for (Message& message : sends_) wait_for(message);
  }

 private:
  static MessageOptions options_of(const Message& message) {
    return {.tag = static_cast<int>(message.key >> 63)};
  }

  void post() {
    for (Message& one : sends_) one.request = comm_.send_async(one.data, to_, options_of(one));
    for (Message& one : receives_)
      one.request = comm_.receive_async(one.data, from_, options_of(one));
  }

  void run_on_two_threads() {
    auto sender = std::async(std::launch::async, [this] {
      for (Message& one : sends_) attempt(one, [&] { comm_.send(one.data, to_, options_of(one)); });
    });
    for (; !receives_.empty(); receives_.pop_front()) {
      Message& one = receives_.front();
      if (attempt(one, [&] { comm_.receive(one.data, from_, options_of(one)); }))
        one.expect_from(one.peer);
    }
    sender.get();
  }

  int to_;
  int from_;
  std::list<Message> sends_;
  std::list<Message> receives_;
};

/// One member receives from any rank, once for each of the others. Such a receive would wait for
/// ever for a sender that has failed. So each follows its message with a receipt, which is asked
/// for by name, and the receiver itself sends in place of those whose receipt fails.
class Funnel : Pattern {
 public:
  Funnel(Communicator& comm, Word key, SharedState& shared)
      : Pattern(comm, shared),
        key_(key),
        receiver_(KeyedRandom(key).below(size())),
        tag_(static_cast<int>(key >> 34) + kReceiptTag + 1) {
    if (rank_ != receiver_) {
      Message& own = messages_.emplace_back(key, members_[receiver_]);
      own.fill(members_[rank_]);
      own.request = comm.send_async(own.data, receiver_, {.tag = tag_});
      Message& receipt = messages_.emplace_back(0, members_[receiver_]);
      receipt.request = comm.send_async(receipt.data, receiver_, {.tag = kReceiptTag});
      return;
    }
    // All of these come before the first receipt. A message that no receive has taken is dropped
    // when its sender fails, and then its receipt would promise nothing.
    for (int count = 1; count < size(); ++count) {
      Message& any = messages_.emplace_back(key, -1);
      any.request = comm.receive_any_async(any.data, any.peer, {.tag = tag_});
    }
    for (int rank = 0; rank < size(); ++rank) {
      if (rank == rank_) continue;
      Message& receipt = receipts_.emplace_back(0, members_[rank]);
      receipt.request = comm.receive_async(receipt.data, rank, {.tag = kReceiptTag});
    }
  }

  void finish() {
    if (rank_ == receiver_) return collect();
    for (Message& message : messages_) wait_for(message);
  }

 private:
  static constexpr int kReceiptTag = 2;

  void collect() {
    std::multiset<MemberId> senders;
    std::vector<MemberId> promised;
    for (Message& receipt : receipts_) {
      if (wait_for(receipt)) promised.push_back(receipt.peer);
    }
    Message own(key_, members_[rank_]);
    own.fill(own.peer);
    for (std::size_t count = promised.size(); count < receipts_.size(); ++count)
      comm_.send(own.data, comm_.rank(), {.tag = tag_});

    for (Message& any : messages_) {
      try {
        any.request.wait();
        any.expect_from(members_.at(any.peer));
        senders.insert(members_.at(any.peer));
      } catch (const Error& error) {
        if (!is_lost_message(error)) throw;
        // With no sender left it names them all, and some may only have finished.
        const auto failed = [this](MemberId member) { return shared_.may_be_blamed(member); };
        EXPECT_TRUE(std::ranges::any_of(error.culprits(), failed)) << error.what();
        if (any.peer >= 0) senders.insert(members_.at(any.peer));
        ++shared_.lost_messages;
      }
    }
    for (const MemberId member : promised) EXPECT_EQ(senders.count(member), 1) << member;
  }

  Word key_;
  int receiver_;
  int tag_;
  std::list<Message> messages_;  // Until a receive has ended, its `peer` is the library's: a rank.
  std::list<Message> receipts_;
};

}  // namespace collectives::testing::chaos
