"""What each table compares, and what each paper claims about it."""
