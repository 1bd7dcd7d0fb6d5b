"""The workers that compile ahead of the measuring."""

import time

from .channel import Channel, Message, RequestError, Stage, Status, traceback_of
from .loading import Kernel
from .triton_programs import compile_program


def compile_config(channel: Channel, kernel: Kernel, request: Message) -> Message:
    start = time.monotonic()
    try:
        if kernel.tunable.compile:
            channel.enter(Stage.LOAD)
            kernel.tunable.compile(kernel.config_of(request))
        for program in request["programs"]:
            channel.enter(Stage.LOAD)
            compile_program(program, request["shared_bytes"])
    except (Exception, SystemExit) as error:
        raise RequestError(traceback_of(error), Status.COMPILE_ERROR) from None
    return {"seconds": time.monotonic() - start}
