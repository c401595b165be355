collectives_layer(schedule
  SOURCES blocks.cpp builder.cpp cost_model.cpp fusion.cpp hosts.cpp messages.cpp partials.cpp
          rails.cpp ranks.cpp rank_sample.cpp schedule.cpp step_graph.cpp step_text.cpp terms.cpp
          traffic.cpp verifier.cpp verifier_form.cpp verifier_fusion.cpp verifier_order.cpp
          verifier_values.cpp
  USES collectives_base)
