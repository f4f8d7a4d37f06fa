"""Device access with timeouts and retries. Every teardown stops the pump first."""
