"""Mini-batches from a table of samples."""

from .jit import FloatArray, kernel
from .layer import copy_run
from .normals import subkey

STEP, EPOCH = range(2)  # the entries of a position: the next step, and the epoch that is in order


@kernel
def take_batch(
    key: int, position: FloatArray, order: FloatArray, table: tuple[FloatArray, FloatArray],
    batch: tuple[FloatArray, FloatArray],
) -> None:  # fmt: skip
    """Copy the next step's rows of both arrays, in the order of Fisher and Yates's shuffle."""
    size = len(batch[0])
    epoch, index = divmod(position[STEP], len(order) // size)
    if epoch != position[EPOCH]:
        own_key = subkey(key, epoch)
        for i in range(len(order)):
            j = subkey(own_key, i) % (i + 1)
            order[i] = order[j]
            order[j] = i
    position[STEP], position[EPOCH] = position[STEP] + 1, epoch
    for part in range(2):
        width = table[part].shape[1]
        for i in range(size):
            start = order[index * size + i] * width
            copy_run(width, 1.0, table[part], start, batch[part], i * width)
