collectives_layer(runtime
  SOURCES allocation.cpp job.cpp lane_links.cpp lane_stream.cpp lanes.cpp orderly_exit.cpp
          transport_registry.cpp ucx_loader.cpp
  USES collectives_control_thread collectives_p2p collectives_shm collectives_tcp
       collectives_ucx_interface)
