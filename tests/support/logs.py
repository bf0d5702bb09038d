"""Pieces of training logs, and shorthands for explaining them."""

import io

from autotune.diagnosis.explain import explain_log

HEALTHY = """\
W tensorflow/stream_executor/platform/default/dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'; No such file or directory
W bfc_allocator.cc:272] Allocator (GPU_0_bfc) ran out of memory trying to allocate 2.1GiB with freed_by_count=0. The caller indicates that this is not a failure, but may mean that there could be performance gains if more memory were available.
W cpu_allocator_impl.cc:82] Allocation of 146313216 exceeds 10% of free system memory.
I cuda_driver.cc:733] failed to allocate 7.43G (7975714816 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory
WARNING:tensorflow:Unresolved object in checkpoint: (root).model._box_predictor
INFO:tensorflow:global step 1: loss = 14.2 (0.4 sec/step)
INFO:tensorflow:global step 2: loss = 900.0 (0.4 sec/step)
INFO:tensorflow:global step 3: loss = 9.1 (0.4 sec/step)
"""


def of_bytes(raw):
    return explain_log(io.BufferedReader(io.BytesIO(raw)))


def of_text(*parts):
    return of_bytes("\n".join(parts).encode())


START = """\
INFO:tensorflow:Using MirroredStrategy with devices ('/job:localhost/replica:0/task:0/device:GPU:0',)
INFO:tensorflow:Maybe overwriting train_steps: 2000
INFO:tensorflow:Reading unweighted datasets: ['train.record']"""
ON_CPU = (
    "W gpu_device.cc:1850] Cannot dlopen some GPU libraries.\nSkipping registering GPU devices..."
)
NOISE = """\
E cuda_dnn.cc:9261] Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN
/lib/tensorflow_io/ops.py:98: UserWarning: unable to load libtensorflow_io_plugins.so
caused by: ['/lib/libtensorflow_io_plugins.so: undefined symbol: _ZN3tsl6StatusC1']
W redzone_allocator.cc:312] Internal: Invoking ptxas not supported on Windows
W asm_compiler.cc:111] *** WARNING *** You are using ptxas 11.0, which is older than 11.1.
W gpu_backend_lib.cc:530] Can't find libdevice directory ${CUDA_DIR}/nvvm/libdevice. This may result in failures
WARNING:tensorflow:AutoGraph could not transform <function f> and will run it as-is.
Cause: module 'gast' has no attribute 'Index'
W local_rendezvous.cc:404] Local rendezvous is aborting with status: OUT_OF_RANGE: End of sequence"""
SHUTDOWN = """\
Exception ignored in: <function Pool.__del__ at 0x7f3c>
Traceback (most recent call last):
  File "/usr/lib/python3.8/multiprocessing/pool.py", line 268, in __del__
ImportError: sys.meta_path is None, Python is likely shutting down"""


def steps(last, first=100, loss=None, box=0.2, rate=0.04, seconds=0.4):
    """Return step reports as TF2 logs them, which is twice each."""
    return "\n".join(
        f"{prefix}Step {step} per-step time {seconds:.3f}s\n{prefix}{{'Loss/classification_loss': 0.5,\n"
        f" 'Loss/localization_loss': {box},\n 'Loss/total_loss': {loss or 0.5 + 200 / step},\n"
        f" 'learning_rate': {rate}}}"
        for step in range(first, last + 1, 100)
        for prefix in ("INFO:tensorflow:", "I0305 10:00:00.000000 1400 model_lib_v2.py:705] ")
    )


def ap(value, area="   all"):
    return f" Average Precision  (AP) @[ IoU=0.50:0.95 | area={area} | maxDets=100 ] = {value:.3f}"


def failure(error, script="model_main_tf2.py"):
    return f'Traceback (most recent call last):\n  File "{script}", line 114, in <module>\n    run()\n{error}'
