import time


def wait_for(condition):
    """Poll until another process has made the condition true. The deadline only stops a hang."""
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
