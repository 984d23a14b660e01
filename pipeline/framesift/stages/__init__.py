"""The steps of a job. Only this package imports Ray."""
