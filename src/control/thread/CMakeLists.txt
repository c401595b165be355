collectives_layer(control/thread
  SOURCES byte_streams.cpp connection_broker.cpp control_links.cpp control_thread.cpp
          death_watcher.cpp joining.cpp launcher_link.cpp link_faults.cpp liveness_page.cpp
          newcomer_streams.cpp stream_table.cpp
  USES collectives_control_protocol collectives_bootstrap)
