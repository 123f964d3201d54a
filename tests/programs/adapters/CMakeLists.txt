# Each is a plugin, which adapters_loader loads privately or globally.
add_fixture(adapters_loader loader.c LIBRARIES ${CMAKE_DL_LIBS})
add_fixture(adapters_glib glib.c SHARED PACKAGES gio-2.0)
add_fixture(adapters_libuv libuv.c SHARED PACKAGES libuv)
add_fixture(adapters_refpool refpool.c SHARED LIBRARIES refpool)
add_fixture(adapters_qt5 qt.cpp SHARED PACKAGES Qt5Core)
add_fixture(adapters_qt6 qt.cpp SHARED PACKAGES Qt6Core)
add_fixture(adapters_tbb tbb.cpp SHARED PACKAGES tbb)
add_fixture(adapters_processors processors.cpp SHARED)
add_fixture(adapters_probe probe.c SHARED LIBRARIES ${CMAKE_DL_LIBS})
foreach(copy 1 2)
  add_fixture(adapters_bundle${copy} bundle.c SHARED OPTIONS -DCOPY=${copy} -O0)
endforeach()
add_fixture(adapters_described described.c OPTIONS -I${PROJECT_SOURCE_DIR}/preload/include)

# These are programs.
add_fixture(adapters_glib_freed glib_freed.c PACKAGES glib-2.0)
add_fixture(adapters_weak weak.c OPTIONS -fPIC LINK_OPTIONS LINKER:-z,now LINKER:-z,relro)
add_fixture(adapters_weak_glib weak.c PACKAGES glib-2.0 OPTIONS -fPIC
  LINK_OPTIONS LINKER:--no-as-needed)
