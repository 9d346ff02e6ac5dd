"""What `auto` does with `adapt`: it uses earlier windows, labels and the other segments.

`whole` chooses what a window's estimate rests on, and `segments` does so for its parts. The
method is described in docs/adaptive.md.
"""
