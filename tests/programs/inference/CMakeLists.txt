set(designs loads.cpp condvar_designs.cpp doorbell_designs.cpp)
add_fixture(inference_designs ${designs} OPTIONS -O2)
add_fixture(inference_designs_unoptimized ${designs} OPTIONS -O0)
add_fixture(inference_designs_stripped ${designs} OPTIONS -O2 LINK_OPTIONS -s)
add_fixture(inference_libraries loads.cpp libraries.cpp OPTIONS -O2 PACKAGES ACE thrift
  HEADERS boost/asio.hpp boost/thread.hpp LIBRARIES boost_thread)
add_fixture(inference_decoys decoys.cpp OPTIONS -O2)
add_fixture(inference_decoys_unoptimized decoys.cpp OPTIONS -O0)
add_fixture(inference_door door.c OPTIONS -O2)
