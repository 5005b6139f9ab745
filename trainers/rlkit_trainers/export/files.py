"""Tracing a program, and the two kinds of file that hold one."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.distributions import Distribution

from rlkit_data.errors import UnsuitableError, require
from rlkit_schemas.fields import flatten
from rlkit_trainers.batches.sampling import to_tensors
from rlkit_trainers.export.program import Inputs, Program
from rlkit_trainers.play.history import each_part

Runner = Callable[[Inputs], np.ndarray]
"""Gives the actions of a file that has been written and opened again."""

_NAMESPACES = ("aten", "prims", "higher_order")  # The operators that every torch has.
_LARGEST_BATCH = 2**31 - 1  # Older torch cannot prove some of its guards without a bound.


def trace(program: Program, example: Inputs) -> torch.export.ExportedProgram:
    """With a free batch size. The result holds no path of this machine."""
    arguments, batch = _tensors(example), {0: torch.export.Dim("batch", max=_LARGEST_BATCH)}
    shapes = tuple(each_part(lambda _: batch, argument) for argument in arguments)
    with _explained("torch.export cannot record it"), _unchecked_distributions(), torch.no_grad():
        try:
            exported = torch.export.export(program, arguments, dynamic_shapes=shapes, strict=False)
        except Exception as error:
            if not _fixes_batch(error):
                raise
            # Python turns `len(x)` into a plain number. The slower, strict tracer reads the code instead.
            exported = torch.export.export(program, arguments, dynamic_shapes=shapes, strict=True)
    for module in exported.graph_module.modules():
        for node in list(module.graph.nodes) if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)
            if getattr(node.target, "namespace", "aten") not in _NAMESPACES:
                raise UnsuitableError(f"it calls {node.target}, which torch alone does not have.")
            if "_assert_tensor_metadata" in str(node.target):  # It would refuse the float64 that `act` takes.
                module.graph.erase_node(node)
    exported.graph_module.recompile()
    return exported


def write_pt2(exported: torch.export.ExportedProgram, example: Inputs, file: Path) -> Runner:
    with _explained("torch.export cannot save it"), file.open("wb") as stream:
        torch.export.save(exported, stream)
    with _explained("torch.export cannot open it again"), file.open("rb") as written:
        module = torch.export.load(written).module()

    def run(inputs: Inputs) -> np.ndarray:
        with _explained("the program fails"), torch.no_grad():
            return module(*_tensors(inputs)).numpy()

    return run


def write_onnx(exported: torch.export.ExportedProgram, example: Inputs, file: Path) -> Runner:
    """ONNX has no dicts, so an entry is an input of its own, named by its path."""
    runtime, names = require("onnxruntime", "onnx"), list(flatten(example))
    with _explained("ONNX cannot hold it"):
        onnx: Any = torch.onnx.export(
            exported, input_names=names, output_names=["actions"], dynamo=True, verbose=False
        )
        onnx.save(file, external_data=False)
        options = runtime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
        session = runtime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def run(inputs: Inputs) -> np.ndarray:
        with _explained("onnxruntime fails on it"):
            return session.run(None, {path: np.ascontiguousarray(v) for path, v in flatten(inputs).items()})[
                0
            ]

    return run


WRITERS = {".pt2": write_pt2, ".onnx": write_onnx}


def _tensors(inputs: Inputs) -> tuple[Any, ...]:
    return tuple(to_tensors(inputs, torch.device("cpu")).values())


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    """The exporters raise errors of any type, after pages of logs and graphs. This keeps the first cause."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    except OSError:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise UnsuitableError(f"{failure}: {_in_brief(cause)}") from error
    finally:
        logging.disable(level)


def _fixes_batch(error: BaseException) -> bool:
    return "Constraints violated" in str(error)


def _in_brief(error: BaseException) -> str:
    text = str(error).strip()
    if _fixes_batch(error):
        return "its network fixes the batch size. In its code, use `x.shape[0]`, and no loop over rows."
    if "data-dependent" in text:
        return "its network branches on a tensor's values. In its code, choose with `torch.where`."
    return f"{type(error).__name__}: {text.partition(chr(10))[0][:300]}"


@contextmanager
def _unchecked_distributions() -> Iterator[None]:
    """They would branch on their parameters' values."""
    checked = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(checked)
