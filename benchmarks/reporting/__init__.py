"""From records to tables and figures.

`loading` reads the records, `grouping` puts together the seeds of one run, `matching` finds each experiment's rows
among those groups, and `comparable` keeps the ones that may be compared. The other modules lay out the results.
"""
