collectives_test(net
  SOURCES faulty_relay.cpp protection_test.cpp streams_test.cpp USES collectives_support)
