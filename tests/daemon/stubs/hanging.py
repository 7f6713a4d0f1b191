"""`spkstream`, but its rooms hang while the working directory has a file `hang`."""

import time
from pathlib import Path

from spkstream.cli import main
from spkstream.daemon import room_worker
from spkstream.pipeline.room import Room

create_feed_task = Room.create_feed_task


def feed_unless_blocked(room, samples):
    while Path("hang").exists():
        time.sleep(0.05)
    return (yield from create_feed_task(room, samples))


Room.create_feed_task, room_worker.STALL_TIMEOUT_S = feed_unless_blocked, 5.5
main()
