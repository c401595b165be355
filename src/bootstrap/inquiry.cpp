#include "bootstrap/inquiry.hpp"

#include <map>

namespace collectives::bootstrap {
namespace {

constexpr std::size_t kMostInquirers = 16;
constexpr std::chrono::seconds kTimeToTakeReply{30};

}  // namespace

Directory Directory::of(const net::Digest& job, const control::Roster& roster) {
  Directory directory{job, roster.next_id()};
  // A drained member that exits after its successor has entered stays until the next decision.
  std::map<int, MemberId> holders;
  for (const control::MemberInfo& info : roster.infos()) {
    if (roster.founders() && !roster.is_learner(info.id))
      holders[info.rank.value_or(info.id)] = info.id;
  }
  for (const control::MemberInfo& info : roster.infos()) {
    const auto holder = holders.find(info.rank.value_or(info.id));
    if (holder != holders.end() && holder->second > info.id) continue;
    directory.members.push_back({info.id, info.host, info.pid, info.contact, info.rank});
  }
  if (roster.founders()) directory.ranks = roster.founders()->size();
  return directory;
}

void InquiryServer::list(net::Session session, Listing listing) {
  auto* directory = std::get_if<Directory>(&listing);
  if (directory != nullptr && net::is_from_owner(session.socket.get())) {
    directory->inquiry_secret = net::inquiry_secret(job_key_);
    directory->drain_secret = net::drain_secret(job_key_);
  }
  reply(std::move(session), wire::encode(listing));
}

void InquiryServer::hold(net::Session session) {
  if (held_.size() == kMostInquirers) held_.pop_front();
  held_.push_back(std::move(session));
}

void InquiryServer::reply_to_held(std::string_view message) {
  for (net::Session& session : std::exchange(held_, {})) reply(std::move(session), message);
}

void InquiryServer::reply(net::Session session, std::string_view message) {
  if (inquirers_.size() == kMostInquirers) inquirers_.pop_front();
  const auto inquirer = inquirers_.emplace(inquirers_.end(), loop_);
  const auto dismiss = [this, inquirer](auto... /*message*/) { inquirers_.erase(inquirer); };
  try {
    inquirer->timer.set(kTimeToTakeReply, dismiss);
    inquirer->link.emplace(loop_, std::move(session), dismiss, dismiss);
    inquirer->link->send(message);
  } catch (const std::exception&) {
    // From the loop it would count as this member's own fault, and fail its groups.
    dismiss();
  }
}

}  // namespace collectives::bootstrap
