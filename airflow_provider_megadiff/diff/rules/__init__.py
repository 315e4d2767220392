"""Apply the rules of a job: find where each applies, then rewrite, mask or tolerate the values there."""
