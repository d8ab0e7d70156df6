"""One pass over the rows: what it must add up, how it runs, and the state that it leaves."""
