"""A JAX loop that uploads each batch from NumPy. Usage: jax_upload.py [fixed]"""

import sys

import jax
import numpy

weights = jax.numpy.eye(4096)
step = jax.jit(lambda batch: jax.numpy.tanh(batch @ weights).mean())
batch = numpy.ones((4096, 4096), "f4")
if "fixed" in sys.argv:
    batch = jax.device_put(batch)
for _ in range(40):
    loss = step(batch)  # fault
    float(loss)
