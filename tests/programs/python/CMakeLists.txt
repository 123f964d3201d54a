add_fixture(python3.99 future_python.c LINK_OPTIONS -rdynamic)
