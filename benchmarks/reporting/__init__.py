"""From records to tables and figures.

The steps are:

1. `loading` reads the records, and `naming` gives each dataset one name.
2. `grouping` puts together the runs that differ only in their seed.
3. `matching` finds the groups that fit each row of an experiment, and `comparable` keeps those that can be compared.
4. `studies`, `comparison`, `claims` and `figures` lay out what was found, and `reports` writes it all.
"""
