"""Start the given `ngramdb serve` command, and check that it answers GET / with its page."""

import re
import subprocess
import sys
import threading
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

PATIENCE_SECONDS = 120


def main(page, *command):
    """Run the server's command, and exit with an error unless GET / has the title of `page`."""
    title = re.search(r"<title>.*?</title>", Path(page).read_text("utf-8"), re.DOTALL)[0]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        watchdog = threading.Timer(PATIENCE_SECONDS, server.kill)
        watchdog.start()
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stdout)
            if not (address := next(filter(None, addresses), None)):
                sys.exit("The server did not print its address.")
            with build_opener(ProxyHandler({})).open(f"{address[0]}/") as response:
                if title not in response.read().decode():
                    sys.exit("The server answered with something other than its page.")
        finally:
            watchdog.cancel()
            server.kill()
    print("The wheel serves its page.")


if __name__ == "__main__":
    main(*sys.argv[1:])
