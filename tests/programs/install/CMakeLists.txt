# The test builds consumer/ against an installed tree. This only shows it to the compiler and linter.
add_fixture(install_nested consumer/nested.c LIBRARIES refpool header)
add_dependencies(install_nested man_page)
