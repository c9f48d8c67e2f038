"""From a user's request to a run's record.

`request` holds what was asked for. `planner` checks it and makes a `job`, out of the settings (`setup`), the data
(`splits`) and the code's fingerprints (`code`). `execution` carries the job out in its folder (`folders`): it picks up
any earlier work (`recovery`), trains (`training`), and scores the model (`finishing`) to leave a record (`records`).
"""
