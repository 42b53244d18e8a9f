"""From the front end's IR to explicit vector LLVM IR, with the two functions that `abi.py` describes."""

import llvmlite.binding as llvm

from lanewise.analysis.notes import notes
from lanewise.analysis.speculation import Assumptions
from lanewise.ir import Function
from lanewise.transforms.options import Options

from .abi import CpuModule
from .frame import Frame
from .guard import plan
from .isa import Isa
from .pipeline import optimise
from .pricing import stretch_length
from .tallies import tallies


def generate(function: Function, assumptions: Assumptions, isa: Isa, options: Options) -> CpuModule:
    draft = optimise(function, assumptions, isa, options)
    schedule, pricer = draft.schedule(), draft.pricer
    prepared = pricer.tables.function
    frame = Frame(prepared, pricer.tables)
    is_forced = "long" in options.forced
    frame.shares_gathers = is_forced or pricer.has_many_gathers(schedule.shapes, schedule.width)
    frame.stretch = 5 if is_forced else stretch_length(schedule.shapes)
    with tallies(frame, schedule.items_per_task):
        schedule.write(frame)
    frame.asm.do("ret i32 0")
    # Writing the body adds to the assumptions, so the guard comes last.
    tasks = frame.text()
    guard = plan(prepared, assumptions, frame.declarations, schedule.count_tasks, schedule.task_cost(pricer))
    return CpuModule(
        text="\n".join([tasks, guard, *frame.declarations.values(), ""]),
        reports=frame.reports,
        scratch_bytes=frame.scratch_bytes,
        bounded=all(op.passes is not None for op in prepared.body.walk() if op.code == "loop"),
        function=schedule.function,
        lanes=schedule.width,
        notes=lambda: notes(schedule.function, schedule.neighbours, side_by_side=schedule.width > 1),
    )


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
