include(CMakePackageConfigHelpers)
set(package_dir lib/cmake/poolwatch)

add_library(header INTERFACE)
target_include_directories(header INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/preload/include> $<INSTALL_INTERFACE:include>)

# The man page is made from the command's help, so a cross build needs one that runs here.
if(NOT POOLWATCH_NATIVE_COMMAND)
  set(POOLWATCH_NATIVE_COMMAND $<TARGET_FILE:poolwatch>)
endif()
add_custom_command(OUTPUT poolwatch.1
  COMMAND ${CMAKE_COMMAND} -DPOOLWATCH=${POOLWATCH_NATIVE_COMMAND} -DVERSION=${PROJECT_VERSION}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/man-page.cmake
  DEPENDS poolwatch man-page.cmake poolwatch.1.in VERBATIM)
add_custom_target(man_page ALL DEPENDS poolwatch.1)
write_basic_package_version_file(poolwatch-config-version.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS poolwatch header EXPORT poolwatch-targets)
install(TARGETS preload)
install(FILES ${PROJECT_SOURCE_DIR}/preload/include/poolwatch.h TYPE INCLUDE)
install(EXPORT poolwatch-targets NAMESPACE poolwatch:: DESTINATION ${package_dir})
install(FILES poolwatch-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/poolwatch-config-version.cmake
  DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/poolwatch.1 DESTINATION share/man/man1)
install(FILES completion.bash RENAME poolwatch DESTINATION share/bash-completion/completions)
install(FILES agent/poolwatch-agent.service DESTINATION lib/systemd/system)
install(DIRECTORY agent DESTINATION share/poolwatch PATTERN *.service EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ DESTINATION share/doc/poolwatch)
if(POOLWATCH_STATIC)
  # `./dev dist` gathers them.
  install(DIRECTORY ${PROJECT_BINARY_DIR}/licenses DESTINATION share/doc/poolwatch)
endif()

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
find_program(FILE_COMMAND file)
if(DPKG_SHLIBDEPS AND FILE_COMMAND)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME poolwatch-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The poolwatch maintainers")
set(CPACK_PACKAGE_DESCRIPTION "Finds starved and deadlocked thread pools in running programs, test
runs and core files, and names the line to blame.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
  ${CMAKE_CURRENT_SOURCE_DIR}/deb/postinst ${CMAKE_CURRENT_SOURCE_DIR}/deb/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS debuginfod)
if(POOLWATCH_STATIC AND POOLWATCH_SYSROOT)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.28)")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
include(CPack)
