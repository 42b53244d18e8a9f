"""PyOpenCL's errors as Lanewise's."""

import contextlib
from collections.abc import Iterator

import pyopencl as cl

from lanewise.errors import DeviceError, DeviceMemoryError, LaunchError

_STATUS = cl.status_code
_OUT_OF_MEMORY = (_STATUS.MEM_OBJECT_ALLOCATION_FAILURE, _STATUS.OUT_OF_HOST_MEMORY, _STATUS.INVALID_BUFFER_SIZE)
_GROUP_TOO_LARGE = (_STATUS.INVALID_WORK_GROUP_SIZE, _STATUS.INVALID_WORK_ITEM_SIZE)


@contextlib.contextmanager
def translated(device_id: str) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        code = getattr(error, "code", None)
        if code in _OUT_OF_MEMORY:
            raise DeviceMemoryError(f"{device_id} is out of memory; free some arrays or use smaller ones.") from None
        if code == _STATUS.INVALID_ARG_SIZE:
            raise LaunchError("One of the args has another size than its parameter; pass its C type.") from None
        if code in _GROUP_TOO_LARGE:
            raise LaunchError(f"{device_id} cannot run this kernel with that group_size; use a smaller one.") from None
        raise DeviceError(f"The driver of {device_id} failed ({error}); restart the program if it goes on.") from None
