collectives_layer(bootstrap
  SOURCES all_gather_rendezvous.cpp announcement.cpp claim_thread.cpp failure_notice.cpp files.cpp
          inquiry.cpp interface_filter.cpp key_file.cpp launcher_services.cpp launchers.cpp
          member_info.cpp name_lookup.cpp pmi.cpp pmix.cpp rendezvous.cpp rendezvous_address.cpp
          rendezvous_point.cpp rendezvous_server.cpp settings.cpp
  USES collectives_net collectives_control_state ${CMAKE_DL_LIBS})
