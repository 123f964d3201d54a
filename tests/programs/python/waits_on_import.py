"""For the shape "importing" of shapes.py."""

from __main__ import backlog, fill


def import_this_module():
    import waits_on_import


def warm_up():
    fill(import_this_module)
    backlog()[0].result()


warm_up()
