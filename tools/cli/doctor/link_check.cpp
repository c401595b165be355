#include "link_check.hpp"

#include "base/host.hpp"
#include "base/resource_limits.hpp"
#include "base/text.hpp"
#include "bootstrap/announcement.hpp"
#include "bootstrap/key_file.hpp"
#include "link_survey.hpp"
#include "rdma_check.hpp"

namespace collectives::cli {
namespace {

std::string format_link_rate(double bytes_per_second) {
  const double megabits = bytes_per_second * 8 / 1e6;
  return megabits < 999.5 ? format_text("{:.3g} Mbit/s", megabits)
                          : format_text("{:.3g} Gbit/s", megabits / 1000);
}

void describe_links(const DoctorGroup& group, const LinkResults& links, LinkCheck& check) {
  const double typical = typical_rate(links);
  std::vector<double> rates;
  for (const auto& [pair, link] : links) {
    const std::string name = format_text("The link from {} to {}", group.name_of(pair.first),
                                         group.name_of(pair.second));
    if (!link.fault.empty()) {
      check.problems.push_back(format_text("{} is broken: {}.", name, link.fault));
      continue;
    }
    rates.push_back(link.bytes_per_second);
    if (is_slow(link, typical)) {
      check.problems.push_back(format_text("{} is slow: {}, where others have {}.", name,
                                           format_link_rate(link.bytes_per_second),
                                           format_link_rate(typical)));
    }
  }
  const std::size_t hosts = group.hosts().size();
  check.summary =
      format_text("{} of {} between {} hosts work", rates.size(), hosts * (hosts - 1), hosts);
  if (rates.empty()) return;
  const auto [least, most] = std::ranges::minmax(rates);
  check.summary += format_text(", at {} to {}", format_link_rate(least), format_link_rate(most));
}

LinkCheck meet_and_survey(const bootstrap::Settings& settings, Milliseconds timeout) {
  net::EventLoop loop;
  DoctorGroup group(loop, settings, timeout);
  LinkCheck check{format_text("see rank {}", group.hosts().front().id)};
  if (!group.own_index()) return check;
  const bool reports = group.own_index() == 0;
  if (reports && !group.absence().empty()) check.problems.push_back(group.absence());
  if (group.hosts().size() == 1) {
    check.summary = "none to try: the ranks that have met are on one host";
    return check;
  }

  LinkSurvey survey(loop, group, settings.secret);
  RdmaCheck rdma;
  try {
    survey.run();
    const auto works = [](const auto& link) { return link.second.fault.empty(); };
    if (std::ranges::all_of(survey.results(), works)) rdma = check_rdma(group, settings);
  } catch (const Error& error) {
    check.problems.emplace_back(error.what());
  }
  if (!reports) return check;
  describe_links(group, survey.results(), check);
  if (!rdma.summary.empty()) check.summary += "; " + rdma.summary;
  check.problems.insert(check.problems.end(), rdma.problems.begin(), rdma.problems.end());
  return check;
}

}  // namespace

LinkCheck check_links(bootstrap::Settings settings, Milliseconds timeout) {
  try {
    raise_open_file_limit(settings.size, 1);
    bootstrap::await_announcement(settings, timeout);
    if (settings.secret.empty()) bootstrap::use_users_key_file(settings);
    // So that a doctor is never taken for a rank of a real job, nor the reverse.
    settings.secret = net::Key(settings.secret).derive("doctor");
    return meet_and_survey(settings, timeout);
  } catch (const Error& error) {
    return {"not tried",
            {format_text("{} (rank {}): {}", host_name(), settings.rank, error.what())}};
  }
}

}  // namespace collectives::cli
