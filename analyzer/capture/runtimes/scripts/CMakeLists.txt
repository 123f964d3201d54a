# The analyzer carries the scripts that it has each runtime run. See EMBED_SCRIPT in language.h.
file(GLOB scripts CONFIGURE_DEPENDS *.js *.php *.rb)
file(GLOB languages CONFIGURE_DEPENDS *.c)
set_source_files_properties(${languages} TARGET_DIRECTORY analyzer PROPERTIES
  OBJECT_DEPENDS "${scripts}" COMPILE_DEFINITIONS SCRIPTS="${CMAKE_CURRENT_SOURCE_DIR}")
