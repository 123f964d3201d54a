add_fixture(hazards_pools loads.cpp OPTIONS -O2)
add_fixture(hazards_qt qt.cpp PACKAGES Qt6Core OPTIONS -O2 -fPIC)
add_fixture(hazards_tbb tbb.cpp PACKAGES tbb OPTIONS -O2)
add_fixture(hazards_glib glib.c PACKAGES glib-2.0 OPTIONS -O2)
