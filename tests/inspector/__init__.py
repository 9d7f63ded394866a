"""A package, so that its modules share one browser, which is closed before other tests start their own."""
