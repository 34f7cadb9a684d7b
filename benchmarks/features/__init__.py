"""One module a feature. Its `rows(bench)` yields the table's rows as they are measured.

Jobs import TensorFlow inside their set-up, so that it weighs only on the processes that use it.
"""
