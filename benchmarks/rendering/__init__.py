"""Writing tables, plots and sheets of pictures to files. It knows nothing about runs."""
