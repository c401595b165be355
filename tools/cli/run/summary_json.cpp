#include <nlohmann/json.hpp>

#include "summary.hpp"

namespace collectives::cli {
namespace {

nlohmann::ordered_json row_json(const RunSummary& summary, const RunSummary::Row& row) {
  using Json = nlohmann::ordered_json;
  const auto ms = [](const std::optional<RunSummary::Span>& span) {
    return span ? Json(std::chrono::duration<double, std::milli>(*span).count()) : Json();
  };
  return {{"kind", row.kind},
          {"planned", row.planned ? Json(summary.plan.faults[*row.planned].text) : Json()},
          {"member", row.member ? Json(*row.member) : Json()},
          {"time_s", seconds(row.time)},
          {"detect_ms", ms(row.to_detect)},
          {"agree_ms", ms(row.to_agree)},
          {"recover_ms", ms(row.to_recover)},
          {"calls_lost", row.calls_lost},
          {"outcome", row.outcome},
          {"rank", row.rank ? Json(*row.rank) : Json()},
          {"successor", row.successor ? Json(*row.successor) : Json()},
          {"host", row.host ? Json(*row.host) : Json()}};
}

}  // namespace

std::string to_json(const RunSummary& summary) {
  using Json = nlohmann::ordered_json;
  Json plan = Json::array();
  for (int fault = 0; fault < std::ssize(summary.plan.faults); ++fault) {
    plan.push_back(
        {{"fault", summary.plan.faults[fault].text}, {"strikes", summary.injections_of(fault)}});
  }
  Json faults = Json::array();
  for (const RunSummary::Row& row : summary.rows) faults.push_back(row_json(summary, row));

  const Json document{{"format", "collectives-run"},
                      {"version", 1},
                      {"founders", summary.founders},
                      {"hosts", summary.hosts},
                      {"seed", summary.plan.seed},
                      {"plan", plan},
                      {"formed", summary.length.has_value()},
                      {"duration_s", summary.length ? Json(seconds(*summary.length)) : Json()},
                      {"survived", summary.survived},
                      {"status", summary.status},
                      {"finished", summary.finished},
                      {"faults", faults},
                      {"calls_lost", summary.calls_lost()},
                      {"replaces_ranks", summary.replaces_ranks},
                      {"spares", summary.spares},
                      {"finished_ranks", summary.finished_ranks},
                      {"gave_up", summary.why_given_up ? Json(*summary.why_given_up) : Json()}};
  return document.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace collectives::cli
