add_fixture(odd_names odd_names.c LIBRARIES refpool OPTIONS -O0)
