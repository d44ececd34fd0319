"""The routes for players, workers, hosts and moderators."""
