#include "flags.hpp"

#include <CLI/CLI.hpp>

#include "notation/notation.hpp"
#include "settings.hpp"

namespace collectives::bench {

Flags parse_flags(int argc, char** argv) {
  Flags flags;
  CLI::App app("Times and checks one operation. Start it under `collectives run` or `mpirun`.",
               "collectives-bench");
  app.set_version_flag("--version", "collectives-bench " + std::string(version()));
  app.get_formatter()->column_width(36);

  const auto text = [&](const char* name, auto& value, const char* kind, const char* help) {
    return app.add_option(name, value, help)->type_name(kind);
  };
  const auto list = [&](const char* name, auto& value, const char* kind, const char* help) {
    return text(name, value, kind, help)->delimiter(',')->allow_extra_args(false);
  };
  const auto at_least = [](int least) { return CLI::Range(least, 1'000'000'000).description(""); };

  text("operation", flags.operation, "NAME",
       "all_reduce, reduce_scatter, reduce, broadcast, gather, scatter, all_gather, all_to_all, "
       "all_to_all_v, barrier or sendrecv")
      ->required();
  auto* first = text("-b,--minbytes", flags.first_size, "SIZE", "The first size (8)");
  auto* last = text("-e,--maxbytes", flags.last_size, "SIZE", "The last size (64M)");
  auto* factor = text("-f,--stepfactor", flags.factor, "N", "Multiply the size by this (2)");
  factor->check(at_least(2));
  auto* step = text("-i,--stepbytes", flags.step, "SIZE", "Or add this to it")->excludes(factor);
  list("--sizes", flags.sizes, "SIZE", "Or list the sizes: 8,1K,64K")
      ->excludes(first, last, factor, step);

  list("-d,--datatype", flags.types, "TYPE", "Types, or all (f32)");
  list("-o,--op", flags.ops, "OP", "Reductions, or all (sum)");
  text("-r,--root", flags.root, "RANK", "The root, or rotate (0)");
  text("--placement", flags.placement, "WHICH", "Time out of place, in place or both (both)")
      ->check(CLI::IsMember({"out", "in", "both"}));
  text("--device", flags.device, "WHERE", "Keep the buffers on the cpu or on cuda (cpu)")
      ->check(CLI::IsMember({"cpu", "cuda"}).description(""));
  app.add_flag("--allocated", flags.allocated, "Take the buffers from Communicator::allocate()");
  app.add_flag("--no-graphs", flags.no_graphs, "On cuda, do not also time replays of graphs");

  text("-n,--iters", flags.iterations, "N", "Calls in a batch (as many as take 30 ms)")
      ->check(at_least(1));
  text("-w,--warmup_iters", flags.warm_up, "N", "Calls before the first batch (about a batch)")
      ->check(at_least(0));
  text("--batches", flags.batches, "N", "Report the median of this many batches (5)")
      ->check(CLI::Range(1, 100'000).description(""));
  text("--single-calls", flags.single_calls, "N", "Then time up to N calls one by one (0)")
      ->check(CLI::Range(0, 10'000'000).description(""));
  app.add_flag("--rewrite", flags.rewrite, "Write the input anew before each call, untimed");
  text("-c,--check", flags.checks, "N", "Checked calls for each size and root (1)")
      ->check(at_least(0));

  list("--ranks", flags.ranks, "N", "Group sizes to sweep: 2,4,8 (the whole job)")
      ->check(at_least(1));
  list("--algorithm", flags.algorithms, "NAME", "Algorithms, or all (auto)");
  text("--transport", flags.transport, "NAME", "As COLLECTIVES_TRANSPORT");
  text("--on-failure", flags.on_failure, "POLICY", "raise or shrink (raise)")
      ->check(CLI::IsMember({"raise", "shrink"}).description(""));
  text("--timeout", flags.timeout, "TIME", "The limit on start-up and on a call's wait (10min)");
  text("--heartbeat-timeout", flags.heartbeat_timeout, "TIME", "The limit on silence (10s)");
  list("--against", flags.against, "PEER",
       "Alternate with mpi, mpich, impi, mpich5, openmpi5, oneccl, gloo, nccl, raise, or a "
       "module's path");
  text("--json", flags.json_path, "FILE", "Also write every batch's time there");

  auto* duration = text("--duration", flags.duration, "TIME", "Repeat checked calls for this long");
  for (const char* other : {"-n", "-w", "--batches", "-c", "--ranks", "--against", "--no-graphs",
                            "--single-calls", "--rewrite"}) {
    duration->excludes(app.get_option(other));
  }
  text("--fault", flags.faults, "FAULT",
       "Inject kill:2@1.5s, freeze:any@mtbf=5s+300ms, hang:0@call=120, slow:1@1s+20ms or join@2s")
      ->allow_extra_args(false)
      ->needs(duration);
  text("--seed", flags.seed, "N", "For random faults (0)");

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    throw HelpText{app.help()};
  } catch (const CLI::CallForVersion& call) {
    throw HelpText{std::string(call.what()) + "\n"};
  } catch (const CLI::ParseError& error) {
    throw UsageError(std::string(error.what()) + ". See --help.");
  }
  return flags;
}

}  // namespace collectives::bench
