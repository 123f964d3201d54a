add_fixture(record_looks record_looks.c ${PROJECT_SOURCE_DIR}/analyzer/cli/main.c
  LIBRARIES analyzer LINK_OPTIONS LINKER:--wrap=episodes_update)
# Beside the real command, where it finds the library.
set_target_properties(record_looks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
