"""Compile a job and two schemas into a plan that puts the rows of both sides in one comparable form."""
