"""Following growing archives and live streams. What is stored comes from the same steps as a batch run's."""
