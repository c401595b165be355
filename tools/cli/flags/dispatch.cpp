// The one file that is compiled with CLI11, which takes long.
#include "dispatch.hpp"

#include "../forward.hpp"
#include "doctor_command.hpp"
#include "drain_command.hpp"
#include "exec_command.hpp"
#include "explain_command.hpp"
#include "plan_command.hpp"
#include "run_command.hpp"
#include "simulate_command.hpp"
#include "status_command.hpp"
#include "trace_commands.hpp"
#include "traffic_command.hpp"

namespace collectives::cli {

int dispatch(int argc, char** argv) {
  if (argc > 1) forward_if_named(argv[1], {argv + 2, argv + argc});

  CLI::App app("Starts jobs of the collectives library, and explains what they do.", "collectives");
  app.set_version_flag("--version", fmt::format("collectives {}", version()));
  app.require_subcommand(0, 1);
  RunCommand run_command(app);
  ExecCommand exec_command(app);
  ExplainCommand explain_command(app);
  SimulateCommand simulate_command(app);
  PlanCommand plan_command(app);
  TrafficCommand traffic_command(app);
  StragglersCommand stragglers_command(app);
  TimelineCommand timeline_command(app);
  StatusCommand status_command(app);
  DrainCommand drain_command(app);
  DoctorCommand doctor_command(app);
  for (const Forwarded& command : kForwarded) app.add_subcommand(command.name, command.summary);

  // CLI11 never sees what follows `--`, so the program gets its arguments exactly as they are.
  const std::string_view first = argc > 1 ? argv[1] : "";
  const bool runs = first == "run" || first == "exec";
  char** const dashes = runs ? std::find(argv, argv + argc, std::string_view("--")) : argv + argc;
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::Success& answer) {
    return app.exit(answer);
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}. See --help.", error.what()));
  }

  if (run_command.chosen()) return run_command.execute({dashes, argv + argc});
  if (exec_command.chosen()) exec_command.execute({dashes, argv + argc});
  if (explain_command.chosen()) return explain_command.execute();
  if (simulate_command.chosen()) return simulate_command.execute();
  if (plan_command.chosen()) return plan_command.execute();
  if (traffic_command.chosen()) return traffic_command.execute();
  if (stragglers_command.chosen()) return stragglers_command.execute();
  if (timeline_command.chosen()) return timeline_command.execute();
  if (status_command.chosen()) return status_command.execute();
  if (drain_command.chosen()) return drain_command.execute();
  if (doctor_command.chosen()) return doctor_command.execute();
  throw UsageError(
      "name a command: run, exec, explain, simulate, plan, traffic, stragglers, timeline, status, "
      "drain, doctor, tune, sweep, plot or compare. See --help.");
}

}  // namespace collectives::cli
