"""From the front end's IR to explicit vector LLVM IR, with the two functions that `abi.py` describes."""

import llvmlite.binding as llvm

from lanewise.analysis import notes as explanations
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function, Site
from lanewise.transforms import pipeline

from . import groups, row_planning
from .abi import CpuModule
from .frame import Frame
from .guard import plan
from .isa import Isa
from .pricing import Pricer
from .small_tables import SmallTables
from .tallies import tallies


def generate(function: Function, assumptions: Assumptions, isa: Isa) -> CpuModule:
    target = _target(isa)
    function = pipeline.prepare(function, assumptions, target)
    arrange = groups.arrange if function.group_size else row_planning.arrange
    pricer = Pricer(SmallTables(function, assumptions, isa))
    layout = arrange(function, target, pricer)
    frame = Frame(function, pricer.tables)
    with tallies(frame, layout.items_per_task):
        layout.write(frame)
    frame.asm.do("ret i32 0")
    # Writing the body adds to the assumptions, so the guard comes last.
    functions = frame.text() + plan(
        function, assumptions, frame.declarations, layout.count_tasks, layout.task_cost(pricer)
    )
    return CpuModule(
        text="\n".join([functions, *frame.declarations.values(), ""]),
        reports=frame.reports,
        scratch_bytes=frame.scratch_bytes,
        bounded=all(op.attr for op in function.body.walk() if op.code == "loop"),
        function=layout.function,
        lanes=layout.width,
        shapes=layout.shapes,
    )


def _target(isa: Isa) -> pipeline.Target:
    native = {"scale", "rsqrt"} if isa.has("avx512f") else set()
    emulated = set() if isa.has("fma") or isa.has("neon") else {"fma", "from_half", "to_half"}
    return pipeline.Target(frozenset(native), frozenset(emulated))


def notes(module: CpuModule) -> list[tuple[Site, str]]:
    return explanations.notes(module.function, module.shapes)


def optimise_module(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    """The code is vectorised and unrolled already. LLVM hoists, forwards stores and puts arrays in registers."""
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    manager = builder.getModulePassManager()
    manager.run(module, builder)
    # In llvmlite 0.50 another base class hides this method, so closing a manager would leak its passes.
    llvm.newpassmanagers.NewPassManager._dispose(manager)
    manager.detach()
