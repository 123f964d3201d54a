# Linked at SANDBOX_BASE in protocol.h. The flags undo what distributions add by default, since
# there is no libc and the thread pointer is the guest's.
add_executable(sandbox_stub main.c memory.c run.c locks.c spins.c syscalls.c clock.c
  descriptors.c polling.c)
target_include_directories(sandbox_stub PRIVATE ../../.. ${PROJECT_SOURCE_DIR}/preload)
target_compile_options(sandbox_stub PRIVATE -O2 -ffreestanding -fPIE -fno-stack-protector
  -fno-sanitize=all -fno-lto -fcf-protection=none -fno-asynchronous-unwind-tables
  -U_FORTIFY_SOURCE)
target_link_options(sandbox_stub PRIVATE -nostdlib -static -no-pie -s -fno-sanitize=all
  LINKER:-Ttext-segment=0x4a0000000000,--no-relax,-z,noexecstack)
target_link_libraries(sandbox_stub PRIVATE strict_warnings)
set_target_properties(sandbox_stub PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(image ${CMAKE_CURRENT_BINARY_DIR}/sandbox_stub)
add_dependencies(analyzer sandbox_stub)
set_source_files_properties(../launch.c TARGET_DIRECTORY analyzer PROPERTIES
  OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS SANDBOX_STUB="${image}")
